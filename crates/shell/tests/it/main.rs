//! The shell's tests. Like any program that uses `Shell`, this one is also its own supervisor.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

/// Lists a module's tests. An `async` one is given a fresh `World`.
macro_rules! trials {
    (@one $name:ident, $run:expr) => {
        libtest_mimic::Trial::test(stringify!($name), || {
            $run;
            Ok(())
        })
    };
    (async: $($name:ident),* $(,)?) => { vec![$(trials!(@one $name, crate::world::World::play($name))),*] };
    ($($name:ident),* $(,)?) => { vec![$(trials!(@one $name, $name())),*] };
}

/// Lists tests that are given a `World` in which the sandbox can refuse something.
macro_rules! outside_tmp {
    ($($name:ident),* $(,)?) => { vec![$(trials!(@one $name, play($name))),*] };
}

mod confining;
mod ending;
mod generated;
mod git_guard;
#[cfg(target_os = "linux")]
mod reaching;
mod reading;
mod recovery;
mod running;
mod world;

fn main() {
    sprag_shell::supervise_if_asked();
    recovery::be_an_engine_if_asked();
    let trials = [
        running::trials(),
        confining::trials(),
        git_guard::trials(),
        #[cfg(target_os = "linux")]
        reaching::trials(),
        ending::trials(),
        recovery::trials(),
        reading::trials(),
        generated::trials(),
    ];
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials.into_iter().flatten().collect()).exit();
}
