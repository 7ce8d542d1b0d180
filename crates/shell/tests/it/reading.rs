//! What the permission rules make of a script.

use sprag_core::Action::{self, Allow, Ask, Deny};
use sprag_core::{Baseline, Mode, Policy, Rule};
use sprag_shell::{need_of, needs_of};

pub(crate) fn trials() -> Vec<libtest_mimic::Trial> {
    trials![
        a_denied_command_is_found_wherever_it_appears,
        a_denied_command_is_found_behind_wrappers,
        what_cannot_be_read_asks,
        data_is_not_taken_for_a_command,
        a_narrow_rule_allows_only_what_it_names,
        gits_own_options_do_not_hide_its_verb,
        spellings_drop_quotes_and_redirections,
        remembered_patterns_are_narrow,
        oversized_scripts_are_opaque,
        only_a_push_that_destroys_needs_more,
    ]
}

pub(crate) fn verdict(rules: &[(&str, Action)], script: &str) -> Action {
    let rules = rules.iter().map(|&(pattern, action)| Rule::new("bash", pattern, action));
    let policy = Policy::new(Mode::Build, Baseline::ReadOnly, rules);
    let need = need_of(script);
    need.subjects.iter().map(|subject| policy.action(&need.permission, subject, &[])).max().unwrap()
}

#[track_caller]
fn expect(rules: &[(&str, Action)], action: Action, scripts: &[&str]) {
    let wrong: Vec<_> = scripts.iter().filter(|script| verdict(rules, script) != action).collect();
    assert!(wrong.is_empty(), "not {action:?}: {wrong:#?}");
}

const NO_RM: &[(&str, Action)] = &[("*", Allow), ("rm *", Deny)];

#[rustfmt::skip]
fn a_denied_command_is_found_wherever_it_appears() {
    expect(NO_RM, Deny, &[
        "rm", "X=1 rm f", "/bin/rm f", "~/bin/rm f", "\\rm f", "r''m f", "$'rm' f", "r\\\nm f", ">log rm f",
        "2>&1 rm f", "{_fd}>log rm f", ">&-rm f", "a && rm f", "a || rm f", "a | rm f", "a |& rm f", "a & rm f",
        "a\nrm f", "! rm f", "(cd . ; rm f)", "( (rm f) )", "{ rm f; }", "f() { rm f; }", "function f { rm f; }",
        "a # it's\nrm f", "if a; then b; elif c; then d; else rm f; fi", "until a; do rm f; done",
        "for a in $(rm f); do b; done", "for ((;;)); do rm f; done", "case a in (b|c) d;; *) rm f;; esac",
        "case $(rm f) in esac", "[[ -n $(rm f) ]]", "a $(rm f)", "a \"$(rm f)\"", "a `rm f`", "a `b \\`rm f\\``",
        "a $\\\n(rm f)", "a <(rm f)", "a > >(rm f)", "a >$(rm f)", "a <<<$(rm f)", "X=$(rm f)", "X=(a $(rm f))",
        "a ${b:-$(rm f)}", "a ${b#`rm f`}", "a ${b[$(rm f)]}", "a ${b:$(rm f)}", "a $((1 + $(rm f)))", "(( $(rm f) ))",
        "a $[$(rm f)]", "a $(case b in c) rm f;; esac)", "a <<E\n$(rm f)\nE", "a <<-E\n\t'`rm f`'\n\tE",
        "a <<E; rm f\nE", "a <<E\nE\\\n\nrm f\nE", "a <<A <<'B'\nA\nB\nrm f", "a \"$(b <<E\nit's $(rm f)\nE\n)\"",
        "(( 1 << E ))\nrm f\nE", "rm f\n'unclosed", "time { rm f; }", "rm $x",
    ]);
}

#[rustfmt::skip]
fn a_denied_command_is_found_behind_wrappers() {
    expect(NO_RM, Deny, &[
        "env rm f", "/usr/bin/env -i -u A B=\"$c\" rm f", "sudo -nu root -- rm f", "nohup rm f", "timeout -k 1 5s rm f",
        "timeout --signal KILL 5 rm f", "nice -5 rm f", "nice -n5 rm f", "time -p X=1 rm f", "command -p rm f",
        "builtin exec -a b rm f", "stdbuf -oL setsid rm f", "flock lock rm f", "busybox rm f", "a | xargs rm",
        "xargs -0 -n 1 -I {} rm {}", "find . -name a -exec b {} + -execdir rm {} \\;", "sh -c 'rm f'",
        "bash -euo pipefail -lc 'a; rm f'", "bash -oc pipefail 'rm f'", "sh -c \"rm $f\"", "zsh -c 'rm f'",
        "eval 'a;' rm f", "trap 'rm f' EXIT", "watch -n 1 'a; rm f'", "sudo env A=1 sh -c \"eval 'nice rm f'\"",
    ]);
}

#[rustfmt::skip]
fn what_cannot_be_read_asks() {
    let scripts = [
        "$x f", "$(a) f", "r? f", "/bin/r[m] f", "{rm,f}", "$'\\x72m' f", "a | sh", "bash <<E\nrm f\nE", "bash -s a",
        "sh /dev/stdin", ". <(a)", "eval \"$x\"", "sh -c \"$x\"", "env -S 'rm f'", "env $x f", "env A=$x b", "sudo -i",
        "timeout $t a", "nice --new rm f", "flock lock -c 'rm f'", "xargs sh -c", "xargs env", "xargs -I % % f",
        "find . -exec {} \\;", "find . $x", "find . -exec sh -c 'a {}' \\;", "alias a=rm", "hash -p /bin/rm a",
        "coproc rm f", "git -c alias.a='!rm f' a", "a 'b", "a $(b", "a &&", "fi", "a <<E\nunended", "a ${x@P}",
        "a ${!x}", "a ${ rm f; }", "a \"${x:-'$(rm f)'}\"", "a ${x:-<(rm f)}", "a $(( '$(rm f)' ))", "((rm f) )",
        "((rm f [ ) ; ( ] ))", "x='a[$(rm f)]'; ((x))", "printf -v 'a[`rm f`]' b", "declare -a 'a=($(rm f))'",
        "PS4='$(rm f)'; set -x", "a >&'$(rm f)'", "a $(b <<E\nE)\nrm f\nE\n)", "sh -c '((rm f))'", "sh -c 'a &>b rm f'",
        "a | time [[ b || rm f ]]", "a=(b=(c)); a '\nrm f #'",
    ];
    expect(NO_RM, Ask, &scripts);
    expect(&[("*", Allow)], Allow, &scripts);
}

#[rustfmt::skip]
fn data_is_not_taken_for_a_command() {
    expect(NO_RM, Allow, &[
        "", "# rm f", "echo rm f", "echo '$(rm f)' \"\\$(rm f)\" \\`rm f\\`", "rmdir d", "git rm f", "command -v rm $x",
        "cat <<'E'\n$(rm f) it's\nE", "cat >f <<E\nrm $f \\$(rm f)\nE\n", "for rm in rm f; do echo $rm; done",
        "git commit -m \"$(cat <<'E'\nDon't `rm` (ever)\nE\n)\"", "case rm in rm) echo;; esac",
        "[ -f \"$a\" ] && ls *.rs", "[[ $a =~ ^(b|c)+$ && -f d ]]", "i=$((i + $(wc -l <f)))",
        "echo ${a%.*} ${#b[@]} ${c:0:2} ${d//$'\\n'/ } ${e:-'f'}",
        "while IFS=$'\\t' read -r a; do echo \"$a\"; done < <(ls) 2>&1", "find \"$d\" -name '*.rs' | xargs -I{} wc {}",
        "find . -exec grep -l \"^$a\" {} +", "python3 -c 'print(a[0], \"$(\")'",
        "source venv/bin/activate; bash build.sh", "declare -A a=([b]=1)", "exec 3>&1 4<&-", "trap - EXIT",
        "env | sort", "awk '{print $(NF-1)}' f", "a\r\nb\r\n",
    ]);
}

#[rustfmt::skip]
fn a_narrow_rule_allows_only_what_it_names() {
    let rules = &[("git status *", Allow), ("echo *", Allow), ("ls", Allow), ("env *", Allow)];
    expect(rules, Allow, &["git status", "git 'status' -s $x | echo *", "ls 2>&1", "env ls", "echo $((6 * 7)) $(ls)"]);
    expect(rules, Ask, &[
        "./git status", "X=1 git status", "env X=1 git status", "git $x", "git -C d status", "ls $x", "ls; >f",
        "PATH=.; ls", "for PATH in .; do ls; done", "sudo ls", "env a", "echo $(a)", "echo $((x))", "'echo /../a'",
        "echo 'a",
    ]);
}

fn gits_own_options_do_not_hide_its_verb() {
    let rules = &[("*", Allow), ("git push *", Deny)];
    expect(rules, Deny, &["git -C d push", "/usr/bin/git --no-pager -c a=b --git-dir=d push x", "git -C \"$d\" push"]);
    expect(rules, Ask, &["git $verb", "git pu*", "git -C $d status", "git --new x push", "xargs git"]);
    expect(rules, Allow, &["git -C push status", "git log $x", "git -C \"$d\" log", "git show HEAD@{1}"]);
}

fn spellings_drop_quotes_and_redirections() {
    let need = need_of(r#"A=1  /bin/cp 2>log "a b"'c' d/$e f | xargs wc"#);
    let spellings = need.subjects.iter().flat_map(|subject| [&subject.spelling].into_iter().chain(&subject.aliases));
    assert_eq!(
        spellings.map(|spelling| (spelling.text.as_str(), spelling.stem.as_deref())).collect::<Vec<_>>(),
        [
            ("A=1 /bin/cp a bc d/$e f", Some("A=1 /bin/cp a bc d/")),
            ("/bin/cp a bc d/$e f", Some("/bin/cp a bc d/")),
            ("cp a bc d/$e f", Some("cp a bc d/")),
            ("xargs wc", None),
            ("wc", Some("wc ")),
        ]
    );
}

fn remembered_patterns_are_narrow() {
    let cases: &[(&str, &[&str])] = &[
        ("touch a; touch $b", &["touch *"]),
        ("git commit -m x && npm run test -- a", &["git commit *", "npm run test *"]),
        ("python a.py", &["python a.py"]),
        ("sh -c 'touch a'", &["sh -c touch a", "touch *"]),
        ("env A=1 ls", &["env A=1 ls", "A=1 ls"]),
        ("git -c a=b log", &["git -c a=b log"]),
        ("python -c 'print(2*3)'; python $a; $b; npm run '*'; git $c", &[]),
    ];
    for (script, patterns) in cases {
        assert_eq!(need_of(script).remember, *patterns, "{script}");
    }
}

fn oversized_scripts_are_opaque() {
    let openers =
        ["(", "( ", "$(", "\"$(", "${a:-", "${a[", "$((", "<(", "{ ", "if ", "f() ", "a=(", "env ", "eval ", "a;"];
    let mut scripts = Vec::from(openers.map(|opener| opener.repeat(20_000) + "a"));
    scripts.push(format!("{}a{}", "eval \"$(".repeat(20), ")\"".repeat(20)));
    scripts.push(format!("find {}", "-exec find ".repeat(2_000)));
    scripts.push("a".repeat(5 << 20));
    for script in scripts {
        let need = need_of(&script);
        assert_eq!(need.subjects.last().unwrap().spelling.stem.as_deref(), Some(""), "{}", &script[..20]);
    }
}

#[rustfmt::skip]
fn only_a_push_that_destroys_needs_more() {
    let destroys = |script: &&str| needs_of(script).iter().any(|need| need.permission == sprag_core::FORCE_PUSH);
    let destructive = [
        "git push -f", "git push origin main --force", "git push -uf origin x", "git push --force-with-lease=a:b",
        "git push --force-w", "git push origin +main", "git push origin +$branch", "git push origin :old",
        "git push -d origin old", "git push --del origin old", "git push --mirror", "git push --prune origin",
        "make && sh -c '/usr/bin/git -C sub push -f'", "git -C $folder push -f", "git -c alias.p='push -f' p",
        "git -c remote.origin.push=+main:main push", "git send-pack --force url",
    ];
    let ordinary = [
        "git push", "git push -u origin $(git branch --show-current)", "git push origin HEAD:refs/for/main",
        "git push --follow-tags --dry-run --progress", "git push -o +skip -ofast origin", "git push origin :",
        "git stash push -f", "git commit -m 'push --force'", "git checkout -f", "git push -- origin main",
    ];
    assert_eq!(destructive.into_iter().filter(|script| !destroys(script)).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(ordinary.into_iter().filter(destroys).collect::<Vec<_>>(), [""; 0]);
}
