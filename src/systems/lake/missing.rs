//! Stands in for both systems in a build without the feature `columnar`.

use anyhow::Result;

use super::{ICEBERG, Iceberg, PAIMON, Paimon};
use crate::io::backend::{Access, Backend};
use crate::io::{Address, NamedSource, Reading, Scheme, Settings, Sink, StoredTable, System, Target, Writer};
use crate::notice::missing_feature;

macro_rules! stand_in {
    ($system:ident, $scheme:ident) => {
        impl System for $system {
            fn scheme(&self) -> Option<&'static Scheme> {
                Some(&$scheme)
            }

            fn open_source(&self, addresses: &[Address], _: &Reading, _: &Settings) -> Result<NamedSource> {
                Err(missing_feature(&addresses[0], "columnar"))
            }

            fn open_sink(&self, target: &Target, _: &Writer, _: &Settings) -> Result<Box<dyn Sink>> {
                Err(missing_feature(&target.address, "columnar"))
            }

            fn open_backend(&self, address: &Address, _: Access, _: &Settings) -> Result<Box<dyn Backend>> {
                Err(missing_feature(address, "columnar"))
            }

            fn stored_table(&self, address: &Address) -> Result<Option<StoredTable>> {
                let folder = address.folder().expect("it owns no other address").address();
                let location = folder.system().locate(&folder)?;
                match location.volume.status(&location.path.join("schema"))? {
                    Some(_) => Err(missing_feature(address, "columnar")),
                    None => Ok(None),
                }
            }
        }
    };
}

stand_in!(Paimon, PAIMON);
stand_in!(Iceberg, ICEBERG);
