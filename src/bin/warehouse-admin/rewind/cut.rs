//! Takes back what one job wrote to one output.

use anyhow::Result;
use rtdw::io::files::{Archive, TimeFolder};
use rtdw::io::rules::Rules;
use rtdw::io::{Address, Line, Place, Stock, Target};
use rtdw::job::{Job, Plan, Product, grouped};
use rtdw::record::time::Period;
use rtdw::record::{Op, Record, Scanner, field};

use super::refusal;
use super::scope::{Member, Scope};
use crate::rows;

pub struct Cut<'a> {
    member: &'a Member<'a>,
    product: &'a Product,
    address: &'a Address,
    kind: Kind,
    /// What goes, unless all does.
    period: Option<Period>,
}

enum Kind {
    Stream(Stock),
    Archive(Archive),
    /// Its rows from the day on are deleted, or else it is emptied.
    Table,
}

impl<'a> Cut<'a> {
    pub fn all_of(member: &'a Member<'a>, scope: &Scope) -> Result<Vec<Cut<'a>>> {
        let job = member.job;
        let settings = &scope.graph.settings;
        let mut cuts = Vec::new();
        for (product, address) in job.outputs.iter().filter(|_| !member.rebuilds) {
            let kind = match &address.place {
                Place::Stream(name) => Stock::open(name, settings)?.map(Kind::Stream),
                _ if address.is_table() && job.changelogs.iter().all(Address::is_stream) => {
                    job.has_written(address).then_some(Kind::Table)
                }
                _ if product.partition_by.is_some() => {
                    Some(Kind::Archive(Archive::open(address, &settings.zone)?))
                }
                _ => {
                    let address = job.changelogs.iter().find(|to| !to.is_stream()).unwrap_or(address);
                    return Err(refusal(format!(
                        "job {} appends to {address}, which cannot be taken back; run the mended command under a new --job, with a new output",
                        job.name()
                    )));
                }
            };
            let period = member.since.as_ref().map(|since| since.period(&settings.zone));
            cuts.extend(kind.map(|kind| Cut { member, product, address, kind, period }));
        }
        Ok(cuts)
    }

    fn takes(&self, record: &Record) -> Result<bool> {
        self.period.as_ref().map_or(Ok(true), |period| period.holds(record, || None))
    }

    fn folders<'f>(&self, archive: &'f Archive) -> impl Iterator<Item = &'f TimeFolder> {
        let from = self.member.since.as_ref().map(|since| since.from);
        archive.folders.iter().filter(move |folder| Some(folder.end) > from)
    }

    /// Says what will go, and refuses what would go wrong.
    pub fn survey(&self, scope: &Scope) -> Result<String> {
        let address = self.address;
        let settings = &scope.graph.settings;
        let (count, unit) = match &self.kind {
            Kind::Stream(stock) => (self.survey_stream(stock, scope)?, "records"),
            Kind::Archive(archive) => {
                let from = self.member.since.as_ref().map(|since| since.from);
                if let Some(folder) = self.folders(archive).find(|folder| Some(folder.start) < from) {
                    let start = settings.zone.local(folder.start).date();
                    return Err(refusal(format!(
                        "{} also holds earlier days; try --from {start}",
                        folder.path.display()
                    )));
                }
                (self.folders(archive).count() as u64, "folders")
            }
            Kind::Table
                if self.member.since.is_none() && address.host().is_some() && !settings.allows_truncate =>
            {
                return Err(refusal(format!(
                    "{address} would be emptied; give --allow-truncate if that is meant"
                )));
            }
            Kind::Table => {
                let mut count = 0;
                rows::for_each(address, settings, |row| self.takes(row).map(|is| count += u64::from(is)))?;
                (count, "rows")
            }
        };
        Ok(format!("{address} loses {} {unit}", grouped(count)))
    }

    /// A reader that files a record under another day than its time has would keep it, and get it again.
    fn survey_stream(&self, stock: &Stock, scope: &Scope) -> Result<u64> {
        let zone = &scope.graph.settings.zone;
        let mut scanner = Scanner::default();
        let readers = scope.members.iter().filter(|reader| reader.job.reads(self.address));
        let readers: Vec<_> = readers
            .filter_map(|reader| Some((reader.job.name(), reader.since.as_ref()?.period(zone))))
            .collect();
        stock.count(&mut |Line { writer, bytes: line, .. }| {
            if !self.is_own(writer) || self.member.since.is_none() {
                return Ok(self.is_own(writer));
            }
            let record = scanner.scan_bytes(line)?;
            let goes = self.takes(&record)?;
            for (name, since) in &readers {
                if since.holds(&record, || None)? != goes {
                    return Err(refusal(format!(
                        "job {name} files this record under another day than its event time has; try --time {}, or --from start",
                        since.field.as_deref().unwrap_or("FIELD")
                    )));
                }
            }
            Ok(goes)
        })
    }

    fn is_own(&self, writer: Option<&str>) -> bool {
        writer == Some(&self.member.job.saved.id)
    }

    pub fn make(&self, plan: &Plan) -> Result<()> {
        let mut scanner = Scanner::default();
        match &self.kind {
            Kind::Stream(stock) => stock.blank(&mut |Line { writer, bytes: line, .. }| {
                Ok(self.is_own(writer)
                    && (self.member.since.is_none() || self.takes(&scanner.scan_bytes(line)?)?))
            }),
            Kind::Archive(archive) => self.folders(archive).try_for_each(|folder| archive.remove(folder)),
            Kind::Table => self.delete_rows(plan),
        }
    }

    /// As any writer would, so that the table's changelogs tell of it.
    fn delete_rows(&self, plan: &Plan) -> Result<()> {
        let changelog = self.product.changelog.as_deref().map(Address::parse).transpose()?;
        let target = Target { rules: Rules { changelog, ..Rules::default() }, ..self.address.clone().into() };
        let mut job = Job::open(plan.clone(), vec![target])?;
        job.write(0, |out| match &self.period {
            None => out.push_line(br#"{"_op":"TRUNCATE"}"#),
            Some(_) => rows::for_each(self.address, &plan.settings, |row| {
                if !self.takes(row)? {
                    return Ok(());
                }
                out.push(|change| {
                    change.text(field::OP, Op::Delete.as_str());
                    change.record(row);
                    Ok(())
                })
            }),
        })?;
        job.commit(|_| Ok(()))
    }
}
