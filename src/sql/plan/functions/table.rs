//! Every function, with the module that binds it. A name that is not here cannot be called.
//!
//! `docs/reference/sql-functions.md` has this table as text. To bring it up to date, run the tests with `RTDW_BLESS=1`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::{
    Bound, Site, arrays, encodings, json, json_path, lists, logic, numbers, patterns, printf, text, time, url,
};

type Bind = fn(&mut Site) -> Bound;

struct Group {
    #[cfg_attr(not(test), expect(dead_code, reason = "only the manual shows it"))]
    title: &'static str,
    /// Each is asked in turn. Aggregates have none, since they are not called on a row.
    binders: &'static [Bind],
    /// The names that the parser gives to its operators and special forms.
    operators: &'static str,
    /// A line has calls, which semicolons part, and behind `--` what differs from Flink or may surprise.
    calls: &'static str,
}

const GROUPS: &[Group] = &[
    Group {
        title: "Comparisons and conditions",
        binders: &[logic::bind],
        operators: "=|<>|<|<=|>|>=|AND|OR|NOT|IS TRUE|IS FALSE|IS NULL|IS NOT DISTINCT FROM|IN|WHEN|CASE|CASE OF|\
            BETWEEN|BETWEEN SYMMETRIC",
        calls: "
            a = b; a <> b; a < b; a <= b; a > b; a >= b; a IS [NOT] DISTINCT FROM b
            a AND b; a OR b; a IS [NOT] NULL; a IS [NOT] TRUE; a IS [NOT] FALSE; a IS [NOT] UNKNOWN
            a [NOT] BETWEEN [SYMMETRIC] b AND c; a [NOT] IN (b, …)
            CASE [a] WHEN b THEN c … [ELSE d] END; IF(condition, a, b); NULLIF(a, b)
            COALESCE(a, …); IFNULL(a, b); GREATEST(a, …); LEAST(a, …); ELT(n, a, …)
            TYPEOF(a) -- It tells no length, and never says `NOT NULL`.",
    },
    Group {
        title: "Dates and times",
        binders: &[time::bind],
        operators: "+|-|*|NEGATE|OVERLAPS",
        calls: "
            t + interval; t - interval; (start, end) OVERLAPS (start, end)
            NOW(); CURRENT_TIMESTAMP; CURRENT_ROW_TIMESTAMP(); LOCALTIMESTAMP; PROCTIME() -- Each row has its own, also in batch mode.
            CURRENT_DATE; CURRENT_TIME; LOCALTIME
            EXTRACT(unit FROM t); YEAR(t); QUARTER(t); MONTH(t); WEEK(t); HOUR(t); MINUTE(t); SECOND(t)
            DAYOFYEAR(t); DAYOFMONTH(t); DAYOFWEEK(t); FLOOR(t TO unit); CEIL(t TO unit); CEILING(t TO unit)
            TIMESTAMPADD(unit, n, t); TIMESTAMPDIFF(unit, from, to)
            DATE_FORMAT(t, pattern); FROM_UNIXTIME(n[, pattern]); UNIX_TIMESTAMP([s[, pattern]]) -- See [patterns](#patterns-of-times).
            TO_DATE(s[, pattern]); TO_TIMESTAMP(s[, pattern]); TO_TIMESTAMP_LTZ(n[, digits]); TO_TIMESTAMP_LTZ(s[, pattern[, zone]])
            CONVERT_TZ(s, from, to) -- An unknown zone is an error, where Flink takes UTC.",
    },
    Group {
        title: "Numbers",
        binders: &[numbers::bind],
        operators: "+|-|*|/|%|NEGATE",
        calls: "
            a + b; a - b; a * b; a / b; a % b; MOD(a, b) -- Integers divide to an integer, and wrap around. A `DECIMAL` divided by zero is NULL with a warning, where Flink fails.
            ABS(x); SIGN(x); FLOOR(x); CEIL(x); CEILING(x); ROUND(x[, digits]); TRUNCATE(x[, digits])
            POWER(x, y); POW(x, y); SQRT(x); EXP(x); LN(x); LOG([base, ]x); LOG2(x); LOG10(x); PI(); E()
            SIN(x); COS(x); TAN(x); COT(x); SINH(x); COSH(x); TANH(x) -- The last digit may differ from Java's, also of the next.
            ASIN(x); ACOS(x); ATAN(x); ATAN2(y, x); DEGREES(x); RADIANS(x)
            RAND([seed]); RAND_INTEGER([seed, ]bound) -- With a constant seed, each run starts Java's sequence anew.",
    },
    Group {
        title: "Text",
        binders: &[text::bind, printf::bind],
        operators: "",
        calls: "
            a || b; CONCAT(s, …); CONCAT_WS(separator, s, …); REPEAT(s, n); REVERSE(s)
            UPPER(s); LOWER(s); INITCAP(s); CHAR_LENGTH(s); CHARACTER_LENGTH(s); ASCII(s); CHR(n); UUID()
            TRIM([BOTH | LEADING | TRAILING] [characters FROM] s); LTRIM(s[, characters]); RTRIM(s[, characters]); BTRIM(s[, characters])
            SUBSTRING(s FROM start [FOR length]); SUBSTR(s, start[, length]); LEFT(s, n); RIGHT(s, n)
            LPAD(s, length, padding); RPAD(s, length, padding) -- They never cut an emoji in two.
            POSITION(part IN s); LOCATE(part, s[, start]); INSTR(s, part[, start[, n]]); STARTSWITH(s, part); ENDSWITH(s, part)
            REPLACE(s, part, by); OVERLAY(s PLACING by FROM start [FOR length]); TRANSLATE(s, characters, by)
            SPLIT(s, separator); SPLIT_INDEX(s, separator, n); IS_ALPHA(s); IS_DECIMAL(s); IS_DIGIT(s)
            PRINTF(format, a, …) -- It has `%s`, `%d`, `%x`, `%o`, `%f`, `%e`, `%b`, `%c` and `%n`, with flags, width and precision.",
    },
    Group {
        title: "Patterns",
        binders: &[patterns::bind],
        operators: "LIKE|SIMILAR TO",
        calls: "
            s [NOT] LIKE pattern [ESCAPE c]; s [NOT] SIMILAR TO pattern [ESCAPE c]
            REGEXP(s, regex); REGEXP_COUNT(s, regex); REGEXP_INSTR(s, regex); REGEXP_SUBSTR(s, regex) -- See [regular expressions](#regular-expressions).
            REGEXP_EXTRACT(s, regex[, group]); REGEXP_EXTRACT_ALL(s, regex[, group])
            REGEXP_REPLACE(s, regex, by) -- As in Flink, `$1` in the replacement is plain text.
            STR_TO_MAP(s[, between_entries, behind_key])",
    },
    Group {
        title: "Digests, encodings and URLs",
        binders: &[encodings::bind, url::bind],
        operators: "",
        calls: "
            MD5(s); SHA1(s); SHA224(s); SHA256(s); SHA384(s); SHA512(s); SHA2(s, bits)
            TO_BASE64(s); FROM_BASE64(s); HEX(n or s); UNHEX(s); BIN(n); INET_ATON(s); INET_NTOA(n)
            ENCODE(s, charset); DECODE(bytes, charset) -- The charsets are UTF-8, the three of UTF-16, ISO-8859-1, US-ASCII and GBK.
            PARSE_URL(url, part[, key]); URL_ENCODE(s); URL_DECODE(s)",
    },
    Group {
        title: "JSON",
        binders: &[json::bind, json_path::bind],
        operators: "IS JSON|JSON_ARRAY NULL ON NULL|JSON_OBJECT ABSENT ON NULL",
        calls: "
            s IS [NOT] JSON [VALUE | SCALAR | ARRAY | OBJECT]
            JSON_EXISTS(s, path [… ON ERROR]) -- A path has members, indexes, `[*]` and `.*`, but no filters and no `..`.
            JSON_VALUE(s, path [RETURNING type] [… ON EMPTY] [… ON ERROR]) -- What cannot be cast to the type is NULL.
            JSON_QUERY(s, path [RETURNING ARRAY<STRING>] [WITH … WRAPPER] [… ON EMPTY] [… ON ERROR])
            JSON_OBJECT(key VALUE a, … [ABSENT ON NULL]); JSON_ARRAY(a, … [NULL ON NULL]); JSON_STRING(a); JSON(s)
            JSON_QUOTE(s); JSON_UNQUOTE(s) -- An emoji is quoted as a pair of surrogates, where Flink garbles it.",
    },
    Group {
        title: "Arrays, maps and rows",
        binders: &[lists::bind, arrays::bind],
        operators: ".|]",
        calls: "
            ARRAY[a, …]; MAP[key, value, …]; ROW(a, …); array[n]; map[key]; row.field; CARDINALITY(list); ELEMENT(array)
            ARRAY_CONTAINS(array, a); ARRAY_POSITION(array, a); ARRAY_MIN(array); ARRAY_MAX(array); ARRAY_JOIN(array, separator[, null])
            ARRAY_APPEND(array, a); ARRAY_PREPEND(array, a); ARRAY_REMOVE(array, a); ARRAY_SLICE(array, first[, last])
            ARRAY_DISTINCT(array); ARRAY_REVERSE(array); ARRAY_SORT(array[, ascends[, has_nulls_first]])
            ARRAY_CONCAT(array, …); ARRAY_UNION(a, b); ARRAY_EXCEPT(a, b); ARRAY_INTERSECT(a, b)
            MAP_KEYS(map); MAP_VALUES(map); MAP_ENTRIES(map); MAP_FROM_ARRAYS(keys, values); MAP_UNION(map, …) -- Entries keep the order in which they came.",
    },
    Group {
        title: "Aggregates",
        binders: &[],
        operators: "",
        calls: "
            COUNT(*); COUNT(a, …); SUM(x); SUM0(x); AVG(x); MIN(a); MAX(a) -- As in Flink, the `AVG` of integers is an integer.
            APPROX_COUNT_DISTINCT(a) -- It is exact.
            VAR_POP(x); VAR_SAMP(x); VARIANCE(x); STDDEV_POP(x); STDDEV_SAMP(x); STDDEV(x) -- They are exact up to their last rounding.
            FIRST_VALUE(a); LAST_VALUE(a) -- They pass over NULL, unless `RESPECT NULLS` follows.
            LISTAGG(s[, separator]); ARRAY_AGG(a [IGNORE NULLS]); JSON_ARRAYAGG(a [NULL ON NULL]) -- The values stand in the order of their arrival.
            COLLECT(a) -- A `MULTISET` is a map of counts, here in the order of its keys.
            PERCENTILE(x, share or shares[, frequency]); JSON_OBJECTAGG(key VALUE a [ABSENT ON NULL])
            GROUPING(a, …); GROUPING_ID(a, …); GROUP_ID()",
    },
    Group {
        title: "With OVER",
        binders: &[],
        operators: "",
        calls: "
            ROW_NUMBER(); RANK(); DENSE_RANK(); NTILE(n); PERCENT_RANK(); CUME_DIST() -- Each aggregate may have `OVER` too.
            LAG(a[, n[, default]]); LEAD(a[, n[, default]])",
    },
    Group {
        title: "Others",
        binders: &[],
        operators: "",
        calls: "
            CAST(a AS type); TRY_CAST(a AS type); CURRENT_DATABASE()
            CURRENT_WATERMARK(t) -- It moves with each row, where Flink's moves five times a second.
            TUMBLE_START(…); TUMBLE_END(…); TUMBLE_ROWTIME(…); TUMBLE_PROCTIME(…) -- `HOP` and `SESSION` have these too.",
    },
];

impl Group {
    /// Each line's calls, and its note.
    fn lines(&self) -> impl Iterator<Item = (Vec<&'static str>, &'static str)> {
        self.calls.trim().lines().map(|line| {
            let (calls, note) = line.split_once(" -- ").unwrap_or((line, ""));
            (calls.trim().split("; ").collect(), note)
        })
    }

    /// The words in upper case that its calls start with.
    fn names(&self) -> impl Iterator<Item = &'static str> {
        let is_letter = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
        let calls = self.lines().flat_map(|(calls, _)| calls);
        calls.filter_map(move |call| call.split(|c| !is_letter(c)).next().filter(|name| !name.is_empty()))
    }
}

pub fn binders(name: &str) -> &'static [Bind] {
    static BY_NAME: LazyLock<BTreeMap<&str, Vec<Bind>>> = LazyLock::new(|| {
        let mut by_name: BTreeMap<_, Vec<_>> = BTreeMap::from([("||", vec![text::bind as Bind])]);
        for group in GROUPS {
            for name in group.names().chain(group.operators.split_terminator('|')) {
                by_name.entry(name).or_default().extend(group.binders);
            }
        }
        by_name
    });
    BY_NAME.get(name).map_or(&[], Vec::as_slice)
}

/// The names of all functions, in order.
pub fn names() -> Vec<&'static str> {
    let mut names: Vec<_> = GROUPS.iter().flat_map(Group::names).collect();
    names.sort_unstable();
    names.dedup();
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: &str = "<!-- The functions, from src/sql/plan/functions/table.rs. -->\n";
    const END: &str = "<!-- End of the functions. -->\n";

    fn tables() -> String {
        let mut text = String::new();
        for group in GROUPS {
            text += &format!("\n### {}\n\n| Calls | Notes |\n|---|---|\n", group.title);
            for (calls, note) in group.lines() {
                let calls: Vec<_> =
                    calls.iter().map(|call| format!("`{}`", call.replace('|', "\\|"))).collect();
                text += &format!("| {} | {note} |\n", calls.join(", "));
            }
        }
        text + "\n"
    }

    #[test]
    fn the_manual_lists_every_function() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/sql-functions.md");
        let manual = std::fs::read_to_string(path).unwrap();
        let (before, rest) = manual.split_once(START).unwrap();
        let (listed, after) = rest.split_once(END).unwrap();
        if std::env::var_os("RTDW_BLESS").is_some() {
            std::fs::write(path, [before, START, &tables(), END, after].concat()).unwrap();
        } else {
            assert_eq!(listed, tables(), "run the tests with RTDW_BLESS=1");
        }
    }
}
