//! Reading and writing each format.

mod avro;
mod broken_records;
mod calendars;
mod columnar;
mod delimited;
mod flink;
mod limits;
mod orc;
mod public;
mod saved_by_people;
