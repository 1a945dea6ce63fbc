//! Nets and writes, on all threads, the changes that were too many for a sink's buffer.

use anyhow::Result;

use super::buffer::Buffer;
use super::emitter::Emitter;
use super::writer::Outlet;
use crate::job::{Draft, Output};
use crate::sql::run::graph::Context;
use crate::state::keyed::RunWriter;
use crate::state::{Piece, Pieces, Turn, take_turns};

/// Two must never share a cache line.
#[repr(align(128))]
struct Shard {
    emitter: Emitter,
    buffer: Buffer,
    /// Unless nothing is to be written.
    draft: Option<Draft>,
    records: Vec<u8>,
}

/// What the shards take turns at.
struct Shared<'a, 'o> {
    output: &'a mut Output<'o>,
    run: &'a mut Option<RunWriter>,
    emitter: &'a mut Emitter,
    /// The changes so far of a key that has more than a piece holds, and how large they were when last netted.
    hot_key: Buffer,
    netted_bytes: usize,
}

/// `number` is that of the output, if there is one to write to.
pub fn write(
    mut pieces: Pieces,
    emitter: &mut Emitter,
    number: Option<usize>,
    context: &Context,
    output: &mut Output,
) -> Result<()> {
    let mut run = None;
    if let Some(result) = &mut emitter.result {
        // A shard may get any key, so the sink's own table must hold none.
        result.table().evict()?;
        run = Some(result.table().space().writer());
    }
    let mut shards = Vec::new();
    for _ in 0..context.threads {
        let draft = number.map(|number| output.draft(number));
        shards.push(Shard {
            emitter: emitter.shard(),
            buffer: Buffer::default(),
            draft,
            records: Vec::new(),
        });
    }
    let draft_bytes = context.sort_bytes / context.threads / 4;
    let shared = Shared { output, run: &mut run, emitter, hot_key: Buffer::default(), netted_bytes: 0 };
    take_turns(
        &mut shards,
        |_| pieces.take(),
        shared,
        |shard, piece, turn| {
            if piece.is_whole() {
                shard.take(&piece, draft_bytes, turn)
            } else {
                turn.wait()?.take(&piece, number)
            }
        },
    )?;
    match (&mut emitter.result, run) {
        (Some(result), Some(run)) => result.table().add_run(run),
        _ => Ok(()),
    }
}

impl Shard {
    fn take(&mut self, piece: &Piece, draft_bytes: usize, turn: &mut Turn<Shared>) -> Result<()> {
        self.buffer.extend(piece)?;
        let mut stage = |draft: &mut Draft| turn.wait()?.output.stage(draft);
        let mut outlet = self.draft.as_mut().map(|draft| Outlet::new(draft, draft_bytes, &mut stage));
        self.emitter.write_buffer(&mut self.buffer, outlet.as_mut())?;
        self.records.clear();
        if let Some(result) = &mut self.emitter.result {
            result.table().finish_piece(Some(&mut self.records))?;
        }
        let shared = turn.wait()?;
        if let Some(draft) = &mut self.draft {
            shared.output.stage(draft)?;
        }
        match shared.run {
            Some(run) => run.extend(&self.records),
            None => Ok(()),
        }
    }
}

impl Shared<'_, '_> {
    fn take(&mut self, piece: &Piece, number: Option<usize>) -> Result<()> {
        self.hot_key.extend(piece)?;
        if !piece.ends_midway {
            self.netted_bytes = 0;
            return Outlet::with(self.output, number, |outlet| {
                self.emitter.write_buffer(&mut self.hot_key, outlet)
            });
        }
        if self.hot_key.memory_bytes() > 2 * self.netted_bytes {
            self.hot_key.compact();
            self.netted_bytes = self.hot_key.memory_bytes();
        }
        Ok(())
    }
}
