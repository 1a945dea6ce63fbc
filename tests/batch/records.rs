//! The JSON scanner, the vector searches and the ordered encodings, each against the obvious way.

use fastrand::Rng;
use rtdw::record::key::{self, Rowkey};
use rtdw::record::{BlockWriter, MAX_DEPTH, Object, Padded, Scanner, Value, number, simd};
use serde_json::{Value as Json, json};

use crate::support::for_seeds;
use crate::support::samples::{awkward_text, pick, text_of};

fn random_number(rng: &mut Rng) -> String {
    let whole = pick(&["0", "1", "9", "10", "15", "100", "12345678901234567890123456789012345"], rng);
    let fraction = pick(&["", "", ".0", ".5", ".50", ".05", ".000001"], rng);
    let exponent = pick(&["", "", "", "e1", "E-1", "e+20", "e-300"], rng);
    format!("{}{whole}{fraction}{exponent}", pick(&["", "-"], rng))
}

fn random_json(depth: usize, rng: &mut Rng) -> Json {
    match rng.u8(..if depth == 0 { 5 } else { 7 }) {
        0 => Json::Null,
        1 => rng.bool().into(),
        2 => random_number(rng).parse().unwrap(),
        3 | 4 => awkward_text(rng).into(),
        5 => (0..rng.usize(..4)).map(|_| random_json(depth - 1, rng)).collect(),
        _ => random_object(depth - 1, rng),
    }
}

fn random_object(depth: usize, rng: &mut Rng) -> Json {
    (0..rng.usize(..5)).map(|_| (awkward_text(rng), random_json(depth, rng))).collect()
}

#[test]
fn the_scanner_accepts_and_reads_what_serde_json_does() {
    let mut scanner = Scanner::default();
    let mut refused = 0;
    for_seeds(4000, |rng| {
        let object = random_object(2, rng);
        let mut line = if rng.bool() { format!("{object}") } else { format!(" {object:#}\r") }.into_bytes();
        for _ in 0..rng.usize(..3).min(line.len() - 1) {
            let at = rng.usize(..line.len());
            let byte = pick(b"{}[]\",:\\ 0-.eEun\t\x1f\x0c\xff", rng);
            match rng.u8(..3) {
                0 => line[at] = byte,
                1 => line.insert(at, byte),
                _ => _ = line.remove(at),
            }
        }
        let wanted = serde_json::from_slice::<serde_json::Map<_, _>>(line.trim_ascii());
        let scanned = scanner.scan_bytes(&line);
        assert_eq!(scanned.is_ok(), wanted.is_ok(), "{}", line.escape_ascii());
        let (Ok(record), Ok(wanted)) = (scanned, wanted) else { return refused += 1 };
        let mut written = Vec::new();
        Object::write(&mut written, |object| object.record_where(&record, |_| true));
        let mut one_by_one = Vec::new();
        Object::write(&mut one_by_one, |object| {
            for (name, value) in record.fields() {
                object.value(name, value);
            }
        });
        assert_eq!(written, one_by_one);
        assert_eq!(serde_json::from_slice::<Json>(&written).unwrap(), Json::Object(wanted.clone()));
        for (name, value) in wanted.iter().filter(|(_, value)| value.is_string() || value.is_null()) {
            assert_eq!(record.get(name).unwrap().text().map(String::from), text_of(value));
        }
    });
    assert!(refused > 0);
}

/// Lines are mostly alike, as in a file, so that what the scanner remembers of one is used on the next.
#[test]
fn a_scanner_that_has_seen_other_lines_reads_as_a_new_one_does() {
    let fields = |record: &rtdw::record::Record| -> Vec<_> {
        record
            .fields()
            .map(|(name, value)| (name.to_owned(), value.kind(), value.text().map(String::from)))
            .collect()
    };
    let names = ["id", "ie", "_op", "", "a\"b", "a name that is longer than one label", "é"];
    let mut scanner = Scanner::default();
    let mut last = (0, Vec::new());
    let mut repeats = 0;
    for_seeds(300, |rng| {
        let mut layout: Vec<_> = (0..rng.usize(..5)).map(|_| pick(&names, rng)).collect();
        for _ in 0..20 {
            match rng.u8(..8) {
                0 => rng.shuffle(&mut layout),
                1 => _ = layout.pop(),
                2 => layout.push(pick(&names, rng)),
                _ => {}
            }
            let pairs: Vec<_> =
                layout.iter().map(|name| format!("{}:{}", json!(name), random_json(1, rng))).collect();
            let mut line = format!("{{{}}}", pairs.join(pick(&[",", ",", ",", " , "], rng)));
            // What follows a line that is cut would complete it, and must not.
            let len = if rng.u8(..6) == 0 { rng.usize(..line.len()) } else { line.len() };
            let len = (0..=len).rfind(|&len| line.is_char_boundary(len)).unwrap();
            line.push_str(pick(&["", "}", "\n{\"id\":1,\"ie\":2}                                "], rng));
            let wanted = Scanner::default()
                .scan(&line[..len])
                .map(|record| (fields(&record), record.metadata("_op").is_some()));
            match (scanner.scan_start(&line, len), wanted) {
                (Ok(record), Ok(wanted)) => {
                    assert_eq!((fields(&record), record.metadata("_op").is_some()), wanted, "{line}");
                    let now = (record.layout_id(), wanted.0.into_iter().map(|field| field.0).collect());
                    assert!(now.0 != last.0 || now == last, "{line}");
                    repeats += usize::from(now.0 == last.0);
                    last = now;
                }
                (got, wanted) => {
                    assert_eq!(got.err().map(|it| it.to_string()), wanted.err().map(|it| it.to_string()))
                }
            }
        }
    });
    assert!(repeats > 0);
}

#[test]
fn a_block_writer_joins_what_a_vector_joins() {
    let mut page = Vec::new();
    for_seeds(500, |rng| {
        let source: Vec<_> = (0..100).map(|_| rng.u8(..)).collect();
        let piece = |_| {
            let start = rng.usize(..100);
            &source[start..rng.usize(start..=100)]
        };
        let pieces: Vec<_> = (0..8).map(piece).collect();
        page.truncate(rng.usize(..400));
        let written = BlockWriter::write(&mut page, |writer| {
            for pair in pieces.chunks(2) {
                writer.bytes(pair[0]);
                writer.padded(Padded::within(&source, pair[1]));
            }
        });
        assert_eq!(written, pieces.concat());
    });
}

#[test]
fn nesting_is_read_up_to_its_limit() {
    let nested = |depth: usize| format!("{{\"a\":{}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    let mut scanner = Scanner::default();
    assert!(scanner.scan(&nested(MAX_DEPTH)).is_ok());
    assert!(scanner.scan(&nested(MAX_DEPTH + 1)).is_err());
}

#[test]
fn vector_searches_find_what_a_loop_finds() {
    for_seeds(600, |rng| {
        let rare = |rng: &mut Rng| pick(b"\"\\,,/:09\0\x1f\x20\x7f\x80\xff", rng);
        let bytes: Vec<_> =
            (0..rng.usize(..150)).map(|_| if rng.u8(..12) == 0 { rare(rng) } else { b'5' }).collect();
        let is_special = |byte: u8| byte == b'"' || byte == b'\\' || byte < 0x20;
        for from in 0..=bytes.len() {
            let first = |is_match: &dyn Fn(u8) -> bool| {
                (from..bytes.len()).find(|&at| is_match(bytes[at])).unwrap_or(bytes.len())
            };
            assert_eq!(simd::find_special(&bytes, from), first(&is_special));
            assert_eq!(simd::find_byte(&bytes, from, b','), first(&|byte| byte == b','));
            assert_eq!(simd::find_non_digit(&bytes, from), first(&|byte| !byte.is_ascii_digit()));
            let mut commas = simd::Places::new(&bytes, b',');
            for wanted in (0..from).filter(|&at| bytes[at] == b',').chain([from; 2]) {
                assert_eq!(commas.next_before(from), wanted);
            }
            if let Some((a, b)) = bytes.first_chunk().zip(bytes[from..].first_chunk()) {
                assert_eq!(simd::common_start(a, b), a.iter().zip(b).take_while(|(a, b)| a == b).count());
            }
            let either = first(&|byte| byte == b',' || is_special(byte));
            assert_eq!(simd::find_byte_or_special(&bytes, from, b','), either);
        }
        assert!(simd::same_bytes(&bytes, &bytes.clone()));
        for at in 0..bytes.len() {
            let mut other = bytes.clone();
            other[at] ^= 1;
            assert!(!simd::same_bytes(&bytes, &other) && !simd::same_bytes(&bytes, &bytes[..at]));
        }
    });
}

#[test]
fn a_small_number_is_what_parsing_gives() {
    for_seeds(20_000, |rng| {
        let text: String = (0..24)
            .map(|_| if rng.u8(..20) == 0 { pick(&['/', ':', '-', ' ', 'é'], rng) } else { rng.digit(10) })
            .collect();
        let padded = Padded { onward: text.as_bytes(), len: rng.usize(..=18) };
        let is_small = padded.len <= 16 && padded.bytes().iter().all(u8::is_ascii_digit);
        let parsed = text.get(..padded.len).filter(|_| is_small).and_then(|digits| digits.parse().ok());
        assert_eq!(padded.small_number(), parsed, "{text} {}", padded.len);
    });
}

#[test]
fn keys_decode_to_their_parts_and_sort_as_they_do() {
    let part = |rng: &mut Rng| match rng.u8(..4) {
        0 => None,
        1 => Some(pick(&["0", "7", "007", "10", "9", "-1", "", "\\N"], rng).to_owned()),
        _ => Some(awkward_text(rng)),
    };
    let encode = |parts: &[Option<String>]| {
        let mut bytes = Vec::new();
        for part in parts.iter() {
            key::encode(Value::from_text(part.as_deref()), &mut bytes);
        }
        bytes
    };
    let rank = |part: &Option<String>| {
        part.clone().map(|text| match text.parse::<u64>() {
            Ok(number) if number.to_string() == text => Ok(number),
            _ => Err(text),
        })
    };
    for_seeds(3000, |rng| {
        let [a, b] = [(); 2].map(|()| [part(rng), part(rng)]);
        assert_eq!(key::decode(&encode(&a)), a);
        assert_eq!(encode(&a).cmp(&encode(&b)), a.iter().map(rank).cmp(b.iter().map(rank)), "{a:?} {b:?}");
    });
}

#[test]
fn a_rowkey_is_the_md5_of_its_values_as_text() {
    let mut scanner = Scanner::default();
    let line = json!({"number": 1, "text": "1", "a": "a", "bc": "bc"}).to_string();
    let record = scanner.scan(&line).unwrap();
    let of = |names: &[&str], separator| {
        Rowkey::of(names.iter().map(|name| record.get(name).unwrap()), separator).as_str().to_owned()
    };
    assert_eq!(of(&["number"], key::SEPARATOR), "c4ca4238a0b923820dcc509a6f75849b");
    assert_eq!(of(&["text"], key::SEPARATOR), "c4ca4238a0b923820dcc509a6f75849b");
    assert_eq!(of(&["a", "bc"], ""), "900150983cd24fb0d6963f7d28e17f72");
}

#[test]
fn encoded_numbers_sort_by_value() {
    for_seeds(3000, |rng| {
        let texts = [random_number(rng), random_number(rng)];
        let [a, b] = texts.each_ref().map(|text| number::parse(text).unwrap());
        let [x, y] = [&a, &b].map(|number| {
            let mut bytes = Vec::new();
            number::encode_ordered(number, &mut bytes);
            bytes
        });
        let order = (a - b).cmp(&0.into());
        assert_eq!(x.cmp(&y), order, "{texts:?}");
        assert_eq!(number::compare(&texts[0], &texts[1]), order);
        assert!(x == y || !x.starts_with(&y));
    });
    for text in ["007", "+1", ".5", "1.", "1e", "0x10", "1,5", " 1", "", "NaN", "1e999999999"] {
        assert_eq!(number::parse(text), None, "{text}");
    }
}
