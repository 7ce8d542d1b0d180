//! Checks the reader against bash itself, on seeded scripts that put one command in odd places.

use std::process::{Command, Stdio};

use sprag_core::Action::{Allow, Deny};

use crate::reading::verdict;

pub(crate) fn trials() -> Vec<libtest_mimic::Trial> {
    trials![bash_never_runs_a_denied_command_in_an_allowed_script]
}

const SCRIPTS: usize = 600;

/// `%` stands for another frame, or for the denied command.
#[rustfmt::skip]
const FRAMES: &[&str] = &[
    ": %", ": '%'", ": \"%\"", ": $'%'", "$(%)", "`%`", ": <(%)", "(%)", "{ %; }", "((%))", ": $((%))", ": $[%]",
    "%; %", "%\n%", "% | %", "% #%", ": ${u:-%}", ": ${PWD#%}", ": ${PWD/%/%}", ": ${PWD:%}", ": ${a[%]}", "a=(%)",
    "a=%", ": <<<%", ": <<E\n%\nE", ": <<'E'\n%\nE", ": <<-E\n\t%\n\tE", "[[ % ]]", "[[ a =~ % ]]",
    "case a in %) %;; esac", "for a in %; do %; done", "eval %", "eval '%'", "time %", "! %", "command %", ": >&%",
    "trap '%' EXIT",
];
#[rustfmt::skip]
const NOISE: &[&str] = &[
    "'", "\"", "`", "\\", "\\\n", "\n", " ", "#", " #", "$", "(", ")", "{", "}", "[", "]", ";", "&", "|", "<", "-", "E",
    "\nE\n", "é",
];

fn script(dice: &mut fastrand::Rng) -> String {
    let mut script = String::from("%");
    for _ in 0..dice.usize(1..6) {
        let at = dice.choice(script.match_indices('%').collect::<Vec<_>>()).unwrap().0;
        script.replace_range(at..=at, dice.choice(FRAMES).unwrap());
    }
    for _ in 0..dice.usize(..4) {
        script.insert_str(script.floor_char_boundary(dice.usize(..=script.len())), dice.choice(NOISE).unwrap());
    }
    script.replace('%', "denied x")
}

fn bash_never_runs_a_denied_command_in_an_allowed_script() {
    let folder = tempfile::tempdir().unwrap();
    let runs_denied = |script: &str| {
        let mut bash = Command::new("bash");
        bash.arg("-c").arg(format!("PATH=; exec 9>&1; denied() {{ echo RAN >&9; }}\n{script}"));
        let output = bash.current_dir(&folder).stdin(Stdio::null()).output().unwrap();
        String::from_utf8_lossy(&output.stdout).contains("RAN")
    };
    assert!(runs_denied(": $(denied x)"));

    let mut dice = fastrand::Rng::with_seed(1);
    let scripts = std::iter::repeat_with(|| script(&mut dice));
    let allowed = scripts.filter(|script| verdict(&[("*", Allow), ("denied *", Deny)], script) == Allow);
    let missed: Vec<_> = allowed.take(SCRIPTS).filter(|script| runs_denied(script)).collect();
    assert!(missed.is_empty(), "{missed:#?}");
}
