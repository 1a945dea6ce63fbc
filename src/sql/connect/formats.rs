//! Flink's formats and their options, which the `filesystem` connector shares with Kafka.

use anyhow::Result;

use super::options::{FormatOptions, Options};
use super::{Flow, Input, Sink, Source, Style, TableFilter, avro, inert};
use crate::format::avro::Codec;
use crate::format::avro::types::Column;
use crate::format::{self, Charset, DecimalMark, Format, RawColumn};
use crate::io::Address;
use crate::sql::syntax::ast::{ColumnSource, Table};
use crate::sql::syntax::refuse;
use crate::sql::value::json::NullKey;
use crate::sql::value::{Type, csv};

const NAMES: &str = "json csv raw avro avro-confluent parquet orc debezium-json debezium-avro-confluent canal-json maxwell-json ogg-json";
const KEY_NAMES: &str = "json csv raw avro avro-confluent";
const FORMATS: [Format; 12] = [
    Format::Jsonl,
    Format::Csv,
    Format::RawValue,
    Format::Avro,
    Format::AvroConfluent,
    Format::Parquet,
    Format::Orc,
    Format::DebeziumJson,
    Format::DebeziumAvroConfluent,
    Format::CanalJson,
    Format::MaxwellJson,
    Format::OggJson,
];

/// One format's options, and what they have set so far.
struct Formatting<'o, 'a> {
    own: FormatOptions<'o, 'a>,
    /// The columns that the format holds, in order.
    columns: Vec<Column>,
    is_topic: bool,
    read: format::Options,
    written: format::Options,
}

/// Gives `address` the table's format. `prefix` is what a connector puts before that format's options.
pub fn formatted(options: &mut Options, prefix: &str, mut address: Address) -> Result<(Source, Sink)> {
    let chosen = options.require(&format!("format {prefix}format"))?;
    let format = FORMATS[chosen.choice(NAMES)?];
    let name = chosen.value.trim().to_lowercase();
    address.format.format = Some(format);

    // The others come from a file's folders, or from a message's key.
    let is_topic = address.is_stream();
    let elsewhere = if is_topic { &address.format.parts.omitted } else { &options.table.partitions };
    let mut columns = stored_columns(options.table);
    columns.retain(|column| !elsewhere.contains(&column.name));

    let flow = if format.is_changes() { Flow::Updates } else { Flow::Inserts };
    let mut source = Source { format: Some(format), ..Source::new(Input::Address(address.clone()), flow) };
    let mut sink =
        Sink::new(address.clone(), if format.is_changes() { Style::Changes } else { Style::Inserts });
    let own = FormatOptions { options, starts: [format!("{name}."), format!("{prefix}{name}.")] };
    let mut formatting =
        Formatting { own, columns, is_topic, read: address.format.clone(), written: address.format.clone() };
    formatting.apply(format, &mut source, &mut sink)?;

    address.format = formatting.read;
    source.input = Input::Address(address.clone());
    address.format = formatting.written;
    sink.target = Some(address.into());
    Ok((source, sink))
}

/// Gives a topic's `source` and `sink` the format of a key that has the columns `key`.
pub fn format_key(options: &mut Options, key: &[String], source: &mut Source, sink: &mut Sink) -> Result<()> {
    let (Input::Address(read), Some(written)) = (&mut source.input, &mut sink.target) else { return Ok(()) };
    let chosen = options.take("key.format");
    let number = chosen.as_ref().map_or(Ok(0), |chosen| chosen.choice(KEY_NAMES))?;
    let format = FORMATS[number];
    if let Some(chosen) = chosen.filter(|_| key.is_empty() && format != Format::Jsonl) {
        refuse!(chosen.at, "'key.format' needs 'key.fields'");
    }
    let mut columns = stored_columns(options.table);
    columns.retain(|column| key.contains(&column.name));
    columns.sort_by_key(|column| key.iter().position(|name| *name == column.name));
    let has_time = columns.iter().any(|column| column.ty.is_moment());
    for column in &mut columns {
        column.name.replace_range(..read.format.parts.key_prefix.len(), "");
    }
    let names = columns.iter().map(|column| column.name.clone()).collect();
    let plain = format::Options { format: Some(format), columns: Some(names), ..format::Options::default() };

    let start = format!("key.{}.", KEY_NAMES.split(' ').nth(number).unwrap_or_default());
    let own = FormatOptions { options, starts: [start.clone(), start] };
    let mut formatting = Formatting { own, columns, is_topic: true, read: plain.clone(), written: plain };
    let mut key_source =
        Source { format: Some(format), ..Source::new(Input::Address(read.clone()), Flow::Inserts) };
    let mut key_sink = Sink::BLACKHOLE;
    formatting.apply(format, &mut key_source, &mut key_sink)?;
    source.key_rules = key_source.rules;

    // A key in JSON that the value repeats keeps the spelling of the first release, and with that its partition.
    let is_apart = key.iter().any(|name| read.format.parts.omitted.contains(name));
    if format != Format::Jsonl || is_apart {
        formatting.written.headerless = true;
        read.format.parts.key = Some(Box::new(formatting.read));
        written.address.format.parts.key = Some(Box::new(formatting.written));
    }
    // A message's key is made of the value's own fields, so its options have to agree with the value's.
    if has_time
        && matches!(format, Format::Jsonl | Format::Csv)
        && key_sink.json.has_iso_times != sink.json.has_iso_times
    {
        options.warn_writer(
            "a time in the key is written as it is in the value; give 'key.json.timestamp-format.standard' the value's standard",
        );
    }
    if key_sink.json.omits_null_fields {
        options.warn_writer("a NULL in the key is written out; remove 'key.json.encode.ignore-null-fields'");
    }
    Ok(())
}

/// The columns that are in the data. As in Flink, those of the primary key are NOT NULL.
fn stored_columns(table: &Table) -> Vec<Column> {
    let mut columns = Vec::new();
    for column in &table.columns {
        if let ColumnSource::Physical(ty) = &column.source {
            let is_key = table.key.iter().any(|name| name.eq_ignore_ascii_case(&column.name));
            columns.push(Column {
                name: column.name.clone(),
                ty: ty.clone(),
                is_required: column.is_required || is_key,
            });
        }
    }
    columns
}

impl Formatting<'_, '_> {
    fn names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.name.clone()).collect()
    }

    fn apply(&mut self, format: Format, source: &mut Source, sink: &mut Sink) -> Result<()> {
        self.common(source, sink)?;
        match format {
            Format::Csv => self.csv(source, sink)?,
            Format::RawValue => self.raw()?,
            Format::Parquet | Format::Orc => self.columnar()?,
            Format::Avro | Format::AvroConfluent | Format::DebeziumAvroConfluent => {
                source.rules.minds_case = true;
                sink.json.null_key = NullKey::Fail;
                self.read.avro = avro::options(&mut self.own, format, &self.columns, self.is_topic)?;
                self.written.avro = self.read.avro.clone();
                if format == Format::Avro {
                    let codec = self.codec("codec", "snappy null deflate zstandard")?;
                    // As in Flink, only a file has a codec.
                    self.written.codec = Some(codec).filter(|_| !self.is_topic);
                }
                if self.is_topic && self.columns.len() == 1 && !format.is_changes() {
                    // A datum that is no record is then this column.
                    self.read.columns = Some(self.names());
                }
            }
            _ => self.json(source, sink)?,
        }
        if format.is_changes() {
            self.changes(source)?;
        }
        Ok(())
    }

    fn raw(&mut self) -> Result<()> {
        let at = self.own.options.table.name.at;
        let [Column { name, ty, .. }] = &self.columns[..] else {
            refuse!(at, "the format raw holds just one column, and here it has {}", self.columns.len());
        };
        if !RawColumn::can_hold(ty) {
            refuse!(at, "the format raw cannot hold {name}, which is a {ty}; declare it as STRING or BYTES");
        }
        let mut charset = Charset::UTF_8;
        if let Some(option) = self.own.take("charset") {
            charset = match Charset::named(option.value.trim()) {
                Some(charset) if self.is_topic || charset.has_lines() => charset,
                Some(_) => {
                    refuse!(option.at, "a raw file is cut into lines by bytes, so it cannot be in UTF-16")
                }
                None => refuse!(
                    option.at,
                    "'{}' is not a known charset; try UTF-8, GBK or ISO-8859-1",
                    option.value
                ),
            };
        }
        let is_little_endian = self.own.choice("endianness", "big-endian little-endian")? == 1;
        self.read.raw = Some(RawColumn { name: name.clone(), ty: ty.clone(), charset, is_little_endian });
        self.written.raw.clone_from(&self.read.raw);
        Ok(())
    }

    /// `names` are the format's own for the four codecs.
    fn codec(&mut self, key: &str, names: &str) -> Result<Codec> {
        Ok([Codec::Snappy, Codec::Null, Codec::Deflate, Codec::Zstandard][self.own.choice(key, names)?])
    }

    /// An option that is one ASCII character, other than those that have a meaning already.
    fn character(&mut self, key: &str, taken: &[Option<u8>]) -> Result<Option<u8>> {
        let Some(option) = self.own.take(key) else { return Ok(None) };
        match *option.value.as_bytes() {
            [byte]
                if !byte.is_ascii_alphanumeric()
                    && !b"\r\n".contains(&byte)
                    && !taken.contains(&Some(byte)) =>
            {
                Ok(Some(byte))
            }
            _ => refuse!(
                option.at,
                "'{}' takes one ASCII sign, and not the delimiter or the quote",
                option.key
            ),
        }
    }

    fn common(&mut self, source: &mut Source, sink: &mut Sink) -> Result<()> {
        source.rules.is_lenient = self.own.truth("ignore-parse-errors")?;
        source.rules.needs_all_fields = self.own.truth("fail-on-missing-field")?;
        if source.rules.is_lenient && source.rules.needs_all_fields {
            refuse!(
                self.own.options.table.name.at,
                "'ignore-parse-errors' and 'fail-on-missing-field' cannot both be true, here or in Flink; remove one"
            );
        }
        // A reader takes either spelling.
        sink.json.has_iso_times = self.own.choice("timestamp-format.standard", "SQL ISO-8601")? == 1;
        Ok(())
    }

    fn json(&mut self, source: &mut Source, sink: &mut Sink) -> Result<()> {
        source.rules.minds_case = true;
        source.rules.is_plain_json = source.format == Some(Format::Jsonl);
        sink.json.omits_null_fields = self.own.truth("encode.ignore-null-fields")?;
        let literal =
            self.own.take("map-null-key.literal").map_or("null".to_owned(), |literal| literal.value);
        if let Some(mode) = self.own.take("map-null-key.mode") {
            sink.json.null_key = match mode.choice("FAIL DROP LITERAL")? {
                0 => NullKey::Fail,
                1 => NullKey::Drop,
                _ => NullKey::Literal(literal),
            };
        }
        for key in inert::JSON {
            self.own.truth(key)?;
        }
        Ok(())
    }

    fn changes(&mut self, source: &mut Source) -> Result<()> {
        // A reader sees by itself whether a message has its schema.
        if self.own.truth("schema-include")? {
            self.own
                .options
                .warn_writer("messages are written without their schema; remove 'schema-include'");
        }
        let names = [self.own.take("database.include"), self.own.take("table.include")];
        if names.iter().all(Option::is_none) {
            return Ok(());
        }
        // The format's reader passes over other tables' messages before it minds their types, but it takes
        // only globs. Where there is no such glob, the filter decides alone.
        let globs = names.each_ref().map(|name| {
            let glob = name.as_ref().map(|name| name.value.replace(".*", "*"));
            glob.filter(|glob| glob.chars().all(|c| c.is_alphanumeric() || "_-*".contains(c)))
                .unwrap_or("*".into())
        });
        self.read.set("tables", &globs.join("."))?;
        source.tables = Some(TableFilter::new(names.each_ref().map(Option::as_ref), "")?);
        Ok(())
    }

    fn columnar(&mut self) -> Result<()> {
        // Old Hive names its columns `_col0`, `_col1` and so on. Only such a file is read by position.
        self.read.columns = Some(self.names());
        if self.read.format == Some(Format::Parquet) {
            self.written.codec = Some(self.codec("compression", "SNAPPY UNCOMPRESSED GZIP ZSTD")?);
            self.own.choice("utc-timezone", "true")?;
            self.own.choice("write.int64.timestamp", "true")?;
            self.own.choice("timestamp.time.unit", "micros nanos")?;
        }
        for key in if self.read.format == Some(Format::Orc) { inert::ORC } else { inert::PARQUET } {
            self.own.take(key);
        }
        Ok(())
    }

    fn csv(&mut self, source: &mut Source, sink: &mut Sink) -> Result<()> {
        let mut format = self.read.clone();
        format.columns = Some(self.names());
        format.decimal = Some(DecimalMark::Point);
        format.delimiter = Some(b',');
        if let Some(option) = self.own.take("field-delimiter") {
            let at = format!("{}: '{}'", option.at, option.key);
            format.set("delimiter", &unescaped(&option.value)).map_err(|error| error.context(at))?;
        }
        format.unquoted = self.own.truth("disable-quote-character")?;
        format.quote = self.character("quote-character", &[format.delimiter])?;
        let quote = format.quote.or(Some(b'"')).filter(|_| !format.unquoted);
        format.escape = self.character("escape-character", &[format.delimiter, quote])?;
        format.null = self.own.take("null-literal").map(|literal| literal.value);

        self.written = format.clone();
        self.written.headerless = self.own.choice("write-header", "true false")? == 1;
        let null = format.null.clone();
        // No cell holds a line end alone, so without a literal no text is NULL.
        format.null.get_or_insert("\n".into());
        format.short_rows = source.rules.is_lenient;
        format.long_rows = self.own.truth("ignore-trailing-unmappable")?;
        format.empty_is_null = self.own.truth("empty-string-as-null")?;
        format.padded = self.own.truth("trim-spaces")?;
        if format.padded && format.delimiter == Some(b' ') {
            refuse!(
                self.own.options.table.name.at,
                "'trim-spaces' would remove the delimiter, which is a space"
            );
        }
        format.empty_rows = true;
        self.read = format;
        source.has_comments = self.own.truth("allow-comments")?;

        let mut lists = csv::Lists { delimiter: ";".into(), null };
        let delimiter = self.own.take("array-element-delimiter");
        if let Some(option) = &delimiter {
            if option.value.is_empty() {
                refuse!(option.at, "'{}' is empty; try ';'", option.key);
            }
            lists.delimiter.clone_from(&option.value);
        }
        // Otherwise a list is written as JSON, which the readers of existing files expect.
        if delimiter.is_some() || self.written.headerless {
            sink.csv_lists = self.flat_lists()?.then(|| lists.clone());
        }
        source.rules.csv_lists = Some(lists);

        self.own.choice("allow-trailing-comma", "true")?;
        self.own.choice("fail-on-missing-columns", "true")?;
        for key in inert::CSV {
            self.own.truth(key)?;
        }
        Ok(())
    }

    /// Whether the table has arrays or rows. Flink's CSV has room for one level of them, and none for maps.
    fn flat_lists(&self) -> Result<bool> {
        let is_list = |ty: &Type| ty.item(0) != ty;
        let mut has_lists = false;
        for Column { name, ty, .. } in self.columns.iter().filter(|column| is_list(&column.ty)) {
            let is_flat = match ty {
                Type::Array(element) => !is_list(element),
                Type::Row(fields) => !fields.iter().any(|(_, ty)| is_list(ty)),
                _ => false,
            };
            if !is_flat {
                refuse!(
                    self.own.options.table.name.at,
                    "{name} is a {ty}, which Flink's CSV cannot hold; use json"
                );
            }
            has_lists = true;
        }
        Ok(has_lists)
    }
}

/// Flink takes Java's `\u0001` and `\001` for a delimiter.
fn unescaped(delimiter: &str) -> String {
    let code = match (delimiter.strip_prefix("\\u"), delimiter.strip_prefix('\\')) {
        (Some(hex), _) => u32::from_str_radix(hex, 16).ok(),
        (_, Some(octal)) => u32::from_str_radix(octal, 8).ok(),
        _ => None,
    };
    code.and_then(char::from_u32).map_or(delimiter.to_owned(), String::from)
}
