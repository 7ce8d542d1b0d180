//! Programs and builtins that run their arguments, and what each of them runs.

use super::command::Command;
use super::options::Options;
use super::scanner::Dialect;
use super::word::{Spread, Word};
use super::{Read, Reading};

/// Programs that take options, then this many operands, then a command. An option that changes that, such as `env -S`
/// or `sudo -i`, is left out, which makes the command opaque.
const PREFIXES: &[(&str, &str, &str, usize)] = &[
    ("builtin", "", "", 0),
    ("busybox", "", "", 0),
    ("caffeinate", "dimsut:w:", "", 0),
    ("chroot", "", "userspec: groups: skip-chdir", 1),
    ("chrt", "abdfiorRv", "batch fifo idle other rr", 1),
    ("command", "p", "", 0),
    ("doas", "nu:", "", 0),
    ("env", "i0vu:C:", "ignore-environment null debug unset: chdir:", 0),
    ("exec", "cla:", "", 0),
    ("fakeroot", "u", "", 0),
    ("flock", "sxenoFuw:E:", "shared exclusive nonblock close no-fork unlock wait: timeout: verbose", 1),
    ("gtimeout", TIMEOUT.short, TIMEOUT.long, 1),
    ("ionice", "tc:n:", "ignore class: classdata:", 0),
    ("ltrace", "cfSe:o:s:", "", 0),
    ("nice", "0123456789n:", "adjustment:", 0),
    ("nohup", "", "", 0),
    ("setsid", "cfw", "ctty fork wait", 0),
    ("stdbuf", "i:o:e:", "input: output: error:", 0),
    ("strace", "cCfqrtTvxye:s:", "", 0),
    ("sudo", "AbEHknPSu:g:p:D:", "preserve-env:: set-home non-interactive stdin user: group: prompt: chdir:", 0),
    ("taskset", "ac", "all-tasks cpu-list", 1),
    ("time", "alpqvf:o:", "append portability quiet verbose format: output:", 0),
    ("timeout", TIMEOUT.short, TIMEOUT.long, 1),
    ("unbuffer", "p", "", 0),
    ("xvfb-run", "an:s:", "auto-servernum server-num: server-args:", 0),
];
const TIMEOUT: Options = Options { short: "fpvk:s:", long: "foreground preserve-status verbose kill-after: signal:" };
const XARGS: Options = Options {
    short: "0oprtxa:d:E:I:L:n:P:s:e::i::l::",
    long: "null no-run-if-empty verbose exit arg-file: delimiter: max-args: max-procs: \
           max-chars: replace:: max-lines::",
};
const WATCH: Options =
    Options { short: "bcegptwn:d::", long: "color errexit chgexit no-title interval: differences::" };
const TRAP: Options = Options { short: "lpP", long: "" };

/// Something that a wrapper runs.
enum Wrapped {
    Command(Command),
    /// Words that are joined and read again.
    Script(Vec<Word>, Dialect),
    Unknown,
}

/// Adds what `command` runs, if it is a wrapper.
pub(super) fn read_wrapped(command: &Command, dialect: Dialect, reading: &mut Reading) -> Read {
    let read = |wrapped| match wrapped {
        Wrapped::Command(inner) if inner.words.is_empty() => Ok(()),
        Wrapped::Command(inner) => reading.command(&inner, dialect),
        Wrapped::Script(words, dialect) => {
            // The part that is written out is read all the same, since it may be denied outright.
            if !words.iter().all(Word::is_known) {
                reading.opaque(&command.text())?;
            }
            reading.script(&words.into_iter().map(|word| word.text).collect::<Vec<_>>().join(" "), dialect)
        }
        Wrapped::Unknown => reading.opaque(&command.text()),
    };
    match command.name() {
        "find" | "gfind" => find(command.arguments()).try_for_each(read),
        name => {
            wrapped(name, command.arguments(), dialect).unwrap_or(vec![Wrapped::Unknown]).into_iter().try_for_each(read)
        }
    }
}

/// `None` if the arguments do not say.
fn wrapped(name: &str, arguments: &[Word], dialect: Dialect) -> Option<Vec<Wrapped>> {
    let may_have = |letter| {
        arguments
            .iter()
            .any(|word| word.may_hide_an_option() || (word.text.starts_with('-') && word.text.contains(letter)))
    };
    let one = |wrapped| Some(vec![wrapped]);
    match name {
        "bash" | "rbash" => shell(arguments, Dialect::Bash),
        "sh" | "dash" | "ash" => shell(arguments, Dialect::Posix),
        // These have ways of their own to run a command.
        "zsh" | "ksh" | "mksh" | "fish" | "csh" | "tcsh" => {
            Some(shell(arguments, Dialect::Posix)?.into_iter().flat_map(|script| [script, Wrapped::Unknown]).collect())
        }
        "source" | "." => script_file(without_dashes(arguments).first()?),
        "eval" => one(Wrapped::Script(without_dashes(arguments).to_vec(), dialect)),
        "trap" => match TRAP.split(arguments)?.operands {
            [action, _, ..] if action.text != "-" => one(Wrapped::Script(vec![action.clone()], dialect)),
            operands => operands.iter().all(Word::is_known).then(Vec::new),
        },
        "watch" => one(Wrapped::Script(WATCH.split(arguments)?.operands.to_vec(), Dialect::Posix)),
        "xargs" | "gxargs" => one(Wrapped::Command(xargs(arguments)?)),
        "command" if arguments.first().is_some_and(|first| matches!(first.text.as_str(), "-v" | "-V")) => {
            Some(Vec::new())
        }
        "git" if arguments.windows(2).any(|pair| pair[0].text == "-c" && pair[1].text.starts_with("alias.")) => None,
        "alias" if !arguments.is_empty() => None,
        "hash" if may_have('p') => None,
        "jobs" if may_have('x') => None,
        "mapfile" | "readarray" if may_have('C') => None,
        "compgen" if may_have('C') || may_have('W') => None,
        "enable" | "fc" | "su" | "runuser" | "sg" | "script" | "parallel" | "unshare" | "nsenter" | "setpriv"
        | "pkexec" | "systemd-run" => None,
        _ => match PREFIXES.iter().find(|(prefix, ..)| *prefix == name) {
            Some(&(_, short, long, operands)) => {
                one(Wrapped::Command(after_prefix(name, Options { short, long }, operands, arguments)?))
            }
            None => Some(Vec::new()),
        },
    }
}

fn without_dashes(arguments: &[Word]) -> &[Word] {
    &arguments[usize::from(arguments.first().is_some_and(|first| first.text == "--"))..]
}

fn after_prefix(name: &str, options: Options, operand_count: usize, arguments: &[Word]) -> Option<Command> {
    let split = options.split(arguments)?;
    let (operands, rest) = split.operands.split_at_checked(operand_count)?;
    let assigns = |word: &&Word| matches!(name, "env" | "sudo" | "time") && word.stem().contains('=');
    let (assignments, words) = rest.split_at(rest.iter().take_while(assigns).count());
    let in_place = operands.iter().chain(assignments).all(|word| word.spread == Spread::One);
    // Left alone, `chroot` starts a shell. And `flock` has its `-c` after the operand.
    let has_program = words.first().map_or(name != "chroot", |program| !program.text.starts_with('-'));
    (in_place && has_program).then(|| Command { assignments: assignments.to_vec(), words: words.to_vec() })
}

/// A shell's options are not those of `getopt`: the script is the first operand, and each `o` takes the next word.
fn shell(mut arguments: &[Word], dialect: Dialect) -> Option<Vec<Wrapped>> {
    let mut letters = String::new();
    while let Some(option) = arguments.first().filter(|word| word.text.starts_with(['-', '+'])) {
        arguments = &arguments[1..];
        match option.is_known().then_some(option.text.as_str())? {
            "-" | "--" => break,
            "--version" | "--help" => return Some(Vec::new()),
            "--login" | "--noprofile" | "--norc" | "--posix" => {}
            long if long.starts_with("--") => return None,
            cluster => {
                letters.push_str(cluster);
                let values = arguments.split_off(..cluster.matches(['o', 'O']).count())?;
                values.iter().all(Word::is_known).then_some(())?;
            }
        }
    }
    // With `-s`, with `-i` or without an operand, commands come from standard input.
    let first = arguments.first().filter(|_| !letters.contains(['s', 'i']))?;
    if letters.contains('c') { Some(vec![Wrapped::Script(vec![first.clone()], dialect)]) } else { script_file(first) }
}

/// A script in a file is a program like any other, unless the file is really a stream.
fn script_file(path: &Word) -> Option<Vec<Wrapped>> {
    let is_stream = path.text.split('/').any(|part| matches!(part, "stdin" | "stdout" | "stderr" | "fd" | "environ"));
    (path.is_known() && !is_stream && !path.text.starts_with('-')).then(Vec::new)
}

fn xargs(arguments: &[Word]) -> Option<Command> {
    let split = XARGS.split(arguments)?;
    let mut words = if split.operands.is_empty() { vec![Word::exact("echo")] } else { split.operands.to_vec() };
    let placeholders: Vec<_> = split.values("I i replace").collect();
    match placeholders[..] {
        [] => {}
        [placeholder] if placeholder.is_known() => {
            mark_placeholder(
                &mut words,
                if placeholder.text.is_empty() { "{}" } else { &placeholder.text },
                Spread::One,
            );
        }
        _ => return None,
    }
    // A count after the placeholder cancels it, and the input goes to the end again.
    if placeholders.is_empty() || split.has("L l n max-lines max-args") {
        let mut input = Word::default();
        input.mark_unknown(0, Spread::Any);
        words.push(input);
    }
    Some(Command::of(words))
}

/// Every `-exec` counts, even one that is really the value of another option.
fn find(arguments: &[Word]) -> impl Iterator<Item = Wrapped> {
    let ends_action = move |at: usize| {
        arguments[at].text == ";" || (arguments[at].text == "+" && at > 0 && arguments[at - 1].text == "{}")
    };
    let last_possible_end = (0..arguments.len()).rfind(|at| ends_action(*at) || !arguments[*at].is_known());
    arguments.iter().enumerate().filter_map(move |(at, word)| {
        if matches!(word.text.as_str(), "-exec" | "-execdir" | "-ok" | "-okdir") {
            let end = (at + 1..arguments.len()).find(|at| ends_action(*at)).unwrap_or(arguments.len());
            let mut words = arguments[at + 1..end].to_vec();
            mark_placeholder(&mut words, "{}", Spread::Alike);
            return Some(Wrapped::Command(Command::of(words)));
        }
        // To be an action, a single word needs a program and an end after it.
        let has_room = word.spread != Spread::One || last_possible_end.is_some_and(|end| end > at + 1);
        (word.may_hide_an_option() && has_room).then_some(Wrapped::Unknown)
    })
}

fn mark_placeholder(words: &mut [Word], placeholder: &str, spread: Spread) {
    for word in words {
        if let Some(at) = word.text.find(placeholder) {
            word.mark_unknown(at, spread);
        }
    }
}
