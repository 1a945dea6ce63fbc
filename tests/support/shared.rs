//! The folder `../shared`, which is not part of the repository, and the group of tests that read it.

use std::path::Path;

/// What the names of those tests start with, so that `cargo test` can pick them or skip them.
const GROUP: &str = "needs_shared";

/// The path of a file in `../shared`. Only ignored tests of the group may ask for one.
#[track_caller]
pub fn shared(name: &str) -> String {
    // Each test runs on a thread that is named after it.
    if let Some(test) = std::thread::current().name() {
        assert!(test.contains(GROUP), "{test} reads ../shared, so its name must start with {GROUP}");
    }
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    assert!(
        folder.is_dir(),
        "the group {GROUP} needs the folder ../shared beside the checkout, and it is absent; \
         skip the group with: cargo test -- --ignored --skip {GROUP}"
    );
    let path = folder.join(name);
    path.canonicalize().unwrap_or_else(|_| panic!("{} is missing", path.display())).display().to_string()
}
