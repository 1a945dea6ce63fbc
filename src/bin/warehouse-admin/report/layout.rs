//! Places the cards of a diagram, so that its lines run from left to right and seldom cross.
//!
//! This is Sugiyama's layered drawing. A card goes one column behind the last card that feeds it. A line that
//! skips a column gets a slot of its own there, so it never runs under a card. Then the columns are swept to and
//! fro, each slot moving to the height of its neighbours, and the arrangement with the fewest crossings is kept.
//! Nothing is random, so the same jobs always give the same picture.

use std::collections::BTreeMap;

const GAP: f64 = 16.0;
/// A sweep can settle where no single move helps, so it is tried from several first orders.
const STARTS: usize = 12;
const ROUNDS: usize = 4;

/// Heights count from the card's top.
pub struct Card {
    pub height: f64,
    /// Where lines come in.
    pub entry: f64,
    /// Where lines may leave. The layout decides which of the card's outputs gets which of these heights.
    pub exits: Vec<f64>,
}

#[derive(PartialEq)]
pub struct Line {
    pub from: usize,
    pub output: usize,
    pub to: usize,
}

/// A card, or the place where lines pass through a column.
#[derive(Clone)]
pub struct Slot {
    pub column: usize,
    pub top: f64,
    pub height: f64,
    pub entry: f64,
    /// The height of each output.
    pub exits: Vec<f64>,
}

pub struct Layout {
    /// The cards, in the order in which they were given, and then the passages.
    pub slots: Vec<Slot>,
    /// For each line, the passages on its way.
    pub passages: Vec<Vec<usize>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Left,
    Right,
    Both,
}

pub fn arrange(cards: &[Card], lines: &[Line]) -> Layout {
    let mut slots = Vec::new();
    for (card, column) in cards.iter().zip(columns_of(cards.len(), lines)) {
        slots.push(Slot {
            column,
            top: 0.0,
            height: card.height,
            entry: card.entry,
            exits: card.exits.clone(),
        });
    }
    let (steps, passages) = split_into_steps(&mut slots, lines);
    let mut slots = untangle(slots, &steps);
    let highest = slots.iter().map(|slot| slot.top).fold(f64::MAX, f64::min);
    for slot in &mut slots {
        slot.top -= highest;
    }
    Layout { slots, passages }
}

/// Each card's column. Of a circle of cards, one line has to point back.
fn columns_of(count: usize, lines: &[Line]) -> Vec<usize> {
    let mut feeders = vec![Vec::new(); count];
    for line in lines.iter().filter(|line| line.from != line.to) {
        feeders[line.to].push(line.from);
    }
    let mut columns: Vec<Option<usize>> = vec![None; count];
    loop {
        let is_placed = |card: &usize| columns[*card].is_some();
        let waiting = || (0..count).filter(|card| !is_placed(card));
        let Some(first) = waiting().next() else { break };
        let ready = waiting().find(|&card| feeders[card].iter().all(is_placed));
        let card = ready.unwrap_or_else(|| {
            // Every card waits for another, so going upstream for long enough ends within a circle.
            let upstream = |card: usize| feeders[card].iter().copied().find(|feeder| !is_placed(feeder));
            (0..count).fold(first, |card, _| upstream(card).unwrap_or(card))
        });
        let last_feeder = feeders[card].iter().filter_map(|&feeder| columns[feeder]).max();
        columns[card] = Some(last_feeder.map_or(0, |column| column + 1));
    }
    columns.into_iter().flatten().collect()
}

/// Cuts the lines into steps between neighbouring columns. The lines of one output share their passages.
fn split_into_steps(slots: &mut Vec<Slot>, lines: &[Line]) -> (Vec<Line>, Vec<Vec<usize>>) {
    let mut steps = Vec::new();
    let mut passages = Vec::new();
    let mut shared = BTreeMap::new();
    for line in lines {
        let mut from = line.from;
        let mut output = line.output;
        let mut way = Vec::new();
        for column in slots[line.from].column + 1..slots[line.to].column {
            let passage = *shared.entry((line.from, line.output, column)).or_insert(slots.len());
            if passage == slots.len() {
                slots.push(Slot { column, top: 0.0, height: 0.0, entry: 0.0, exits: vec![0.0] });
                steps.push(Line { from, output, to: passage });
            }
            way.push(passage);
            from = passage;
            output = 0;
        }
        if slots[from].column < slots[line.to].column {
            steps.push(Line { from, output, to: line.to });
        }
        passages.push(way);
    }
    (steps, passages)
}

fn untangle(mut slots: Vec<Slot>, steps: &[Line]) -> Vec<Slot> {
    let count = slots.iter().map(|slot| slot.column + 1).max().unwrap_or(0);
    let mut columns = vec![Vec::new(); count];
    for (at, slot) in slots.iter().enumerate() {
        columns[slot.column].push(at);
    }
    let mut best = slots.clone();
    let mut least = (usize::MAX, f64::MAX);
    for start in 0..STARTS {
        for column in &columns {
            // Multiples of the golden ratio scatter evenly, and differently for each start.
            let scattered = |&at: &usize| (at, ((at * start) as f64 * 0.618_034).fract());
            stack(&mut slots, column.iter().map(scattered).collect());
        }
        for side in [Side::Right, Side::Left, Side::Both, Side::Both].repeat(ROUNDS) {
            let mut order: Vec<_> = columns.iter().collect();
            if side == Side::Right {
                order.reverse();
            }
            for column in order {
                follow_neighbours(&mut slots, column, steps, side);
            }
            let cost = cost_of(&slots, steps);
            if cost < least {
                least = cost;
                best.clone_from(&slots);
            }
        }
    }
    best
}

/// The heights at which a step begins and ends.
fn ends(slots: &[Slot], step: &Line) -> (f64, f64) {
    let from = &slots[step.from];
    let to = &slots[step.to];
    (from.top + from.exits[step.output], to.top + to.entry)
}

fn mean(values: &[f64]) -> Option<f64> {
    if values.is_empty() { None } else { Some(values.iter().sum::<f64>() / values.len() as f64) }
}

/// Moves each slot of a column to where its lines on `side` would be level.
fn follow_neighbours(slots: &mut [Slot], column: &[usize], steps: &[Line], side: Side) {
    let mut wanted = Vec::new();
    for &at in column {
        sort_exits(slots, at, steps);
        let rise = |step: &Line| {
            let (begin, end) = ends(slots, step);
            begin - end
        };
        let left: Vec<_> = steps.iter().filter(|step| step.to == at).map(rise).collect();
        let right: Vec<_> = steps.iter().filter(|step| step.from == at).map(|step| -rise(step)).collect();
        let shift = match side {
            Side::Left => mean(&left).or(mean(&right)),
            Side::Right => mean(&right).or(mean(&left)),
            Side::Both => mean(&[left, right].concat()),
        };
        wanted.push((at, slots[at].top + shift.unwrap_or(0.0)));
    }
    stack(slots, wanted);
}

/// Puts a card's outputs in the order of their readers. Those without a reader come last.
fn sort_exits(slots: &mut [Slot], at: usize, steps: &[Line]) {
    let mut outputs = Vec::new();
    for output in 0..slots[at].exits.len() {
        let own = steps.iter().filter(|step| step.from == at && step.output == output);
        let readers: Vec<_> = own.map(|step| ends(slots, step).1).collect();
        outputs.push((output, mean(&readers).unwrap_or(f64::MAX)));
    }
    outputs.sort_by(|a, b| a.1.total_cmp(&b.1));
    let mut heights = slots[at].exits.clone();
    heights.sort_by(f64::total_cmp);
    for ((output, _), height) in outputs.into_iter().zip(heights) {
        slots[at].exits[output] = height;
    }
}

/// Slots that touch, and so move as one.
struct Pile {
    slots: Vec<usize>,
    top: f64,
    height: f64,
}

/// Gives each slot the top that is wanted for it, or the nearest at which none overlap.
fn stack(slots: &mut [Slot], mut wanted: Vec<(usize, f64)>) {
    let middle = |(at, top): &(usize, f64)| top + slots[*at].height / 2.0;
    wanted.sort_by(|a, b| middle(a).total_cmp(&middle(b)));
    let mut piles: Vec<Pile> = Vec::new();
    for (at, top) in wanted {
        let mut pile = Pile { slots: vec![at], top, height: slots[at].height + GAP };
        while let Some(mut above) = piles.pop_if(|above| above.top + above.height > pile.top) {
            // Both give way, the smaller pile more.
            let overlap = above.top + above.height - pile.top;
            above.top -= overlap * pile.slots.len() as f64 / (above.slots.len() + pile.slots.len()) as f64;
            above.height += pile.height;
            above.slots.append(&mut pile.slots);
            pile = above;
        }
        piles.push(pile);
    }
    for pile in piles {
        let mut top = pile.top;
        for at in pile.slots {
            slots[at].top = top;
            top += slots[at].height + GAP;
        }
    }
}

/// How often steps cross, and then how far they climb and fall.
fn cost_of(slots: &[Slot], steps: &[Line]) -> (usize, f64) {
    let mut by_column = BTreeMap::<usize, Vec<(f64, f64)>>::new();
    let mut crossings = 0;
    let mut climb = 0.0;
    for step in steps {
        let (begin, end) = ends(slots, step);
        let others = by_column.entry(slots[step.from].column).or_default();
        crossings += others.iter().filter(|other| (other.0 - begin) * (other.1 - end) < 0.0).count();
        others.push((begin, end));
        climb += (begin - end).abs();
    }
    (crossings, climb)
}
