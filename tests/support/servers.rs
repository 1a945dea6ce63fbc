//! The real servers of `scripts/dev/services.sh`. Only ignored tests may ask for one, and fail without it.

use std::cell::RefCell;
use std::sync::{RwLock, RwLockReadGuard};

use super::{Dir, Ran};

/// Tests share the servers, except for one that restarts a server or changes its settings.
static SERVERS: RwLock<()> = RwLock::new(());

thread_local! {
    static SHARE: RefCell<Option<RwLockReadGuard<'static, ()>>> = const { RefCell::new(None) };
    static IS_ALONE: RefCell<bool> = const { RefCell::new(false) };
}

/// The value of `RTDW_TEST_<NAME>`.
pub fn server(name: &str) -> String {
    if !IS_ALONE.with_borrow(|is_alone| *is_alone) {
        SHARE.with_borrow_mut(|share| {
            _ = share.get_or_insert_with(|| SERVERS.read().unwrap_or_else(|e| e.into_inner()))
        });
    }
    let variable = format!("RTDW_TEST_{}", name.to_uppercase());
    std::env::var(&variable)
        .unwrap_or_else(|_| panic!("{variable} is not set; run eval \"$(scripts/dev/services.sh up)\""))
}

/// Runs `test` while no other test uses any server.
pub fn alone(test: impl FnOnce()) {
    SHARE.take();
    let _all = SERVERS.write().unwrap_or_else(|error| error.into_inner());
    IS_ALONE.set(true);
    test();
    IS_ALONE.set(false);
}

/// A name that no other test, or earlier run, has used.
pub fn unique() -> String {
    format!("t{:012x}", fastrand::u64(..1 << 48))
}

/// A new topic, table or folder on the server `name`.
pub fn address_on(name: &str) -> String {
    format!("{}/{}", server(name), unique())
}

/// What follows the server in an address.
pub fn name_in(address: &str) -> &str {
    address.split('?').next().unwrap().rsplit('/').next().unwrap()
}

pub fn services(arguments: &str) -> Ran {
    Dir::new().run(&format!("{}/scripts/dev/services.sh {arguments}", env!("CARGO_MANIFEST_DIR")))
}

/// Runs statements through the server's own client, `mysql` or `mariadb`. Rows come as tab-separated lines.
pub fn sql(client: &str, statements: &str) -> String {
    server(client);
    let statements = shlex::try_quote(statements).unwrap();
    services(&format!("tool {client} --default-character-set=utf8mb4 -N -B -e {statements}")).stdout
}

/// Stops a server, calls `meanwhile`, and starts it again.
pub fn restart(name: &str, meanwhile: impl FnOnce()) {
    services(&format!("down {name}"));
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
    services(&format!("up {name}"));
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

/// Waits until `done`, and fails at once if the job ends instead.
#[track_caller]
pub fn follow_until(job: &mut super::Running, what: &str, mut done: impl FnMut() -> bool) {
    super::wait_until(what, || {
        assert!(!job.has_ended(), "the job ended before {what}: {}", job.stderr());
        done()
    });
}

/// Makes a test of each listed function for each backend, in a module of the backend's name.
/// All but `embedded` and `paimon` need their server.
macro_rules! for_backends {
    ($($backend:ident),+; $tests:tt) => {
        $(for_backends!(@module $backend $tests);)+
    };
    (@module embedded [$($test:ident),+ $(,)?]) => {
        mod embedded {
            $(#[test] fn $test() { super::$test("embedded") })+
        }
    };
    (@module paimon [$($test:ident),+ $(,)?]) => {
        mod paimon {
            $(#[test] fn $test() { super::$test("paimon") })+
        }
    };
    (@module $backend:ident [$($test:ident),+ $(,)?]) => {
        mod $backend {
            $(#[test] #[ignore = "needs a server"] fn $test() { super::$test(stringify!($backend)) })+
        }
    };
}
pub(crate) use for_backends;
