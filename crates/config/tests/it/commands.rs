//! Filling in templates, checked against a real shell.

use anyhow::Result;
use sprag_config::{Command, Expansion, Piece};

fn expand(template: &str, arguments: &str) -> Expansion {
    let mut command = Command::default();
    command.template = template.into();
    command.expand(arguments)
}

#[test]
fn arguments_fill_their_places_and_stay_text() {
    for (template, arguments, text) in [
        ("Fix $ARGUMENTS now", "a  'b'", "Fix a  'b' now"),
        ("$2 then $1", "\"a b\" it's c", "it's c then a b"),
        ("$1,$3.", "a", "a,."),
        ("Fix", "a", "Fix\n\na"),
        ("Fix $0", "", "Fix $0"),
        ("$1 $2", "$2 $ARGUMENTS", "$2 $ARGUMENTS"),
        ("$ARGUMENTS", "!`date`", "!`date`"),
        ("!$1", "`date`", "!`date`"),
        ("Prefer `expect!` to `assert!`.", "", "Prefer `expect!` to `assert!`."),
    ] {
        assert_eq!(expand(template, arguments).pieces, [Piece::Text(text.into())], "{template}");
    }
}

#[test]
fn mentions_are_found_once_each() {
    let files = expand("See @a.md, (@b/c.rs) and @$1. Not me@host or `@x` !`echo @y` @a.md", ".env").files;
    assert_eq!(files, ["a.md", "b/c.rs", ".env"]);
}

fn output(script: &str, arguments: &str) -> Result<Option<String>> {
    let [Piece::Shell(script)] = &*expand(&format!("!`{script}`"), arguments).pieces else { return Ok(None) };
    Ok(Some(String::from_utf8(std::process::Command::new("bash").args(["-c", script]).output()?.stdout)?))
}

#[test]
fn a_shell_gets_arguments_as_data_in_every_kind_of_quotes() -> Result<()> {
    for argument in ["it's", "a\"b", "$(echo${IFS}x)", "`pwd`", "a;pwd", "*", "a\\", "$HOME", "';pwd;'x", "é#"] {
        for script in [
            "printf %s $1",
            "printf %s \"$1\"",
            "printf %s '$ARGUMENTS'",
            "printf %s \"${UNSET_HERE}$(printf %s \"$1\")\"",
            "printf %s \"$(printf %s $1)\"",
            ": \"it's\" \\' '\"#'; printf %s $1",
        ] {
            assert_eq!(output(script, argument)?.as_deref(), Some(argument), "{script}");
        }
    }
    assert_eq!(output("printf '<%s>' $ARGUMENTS \"$ARGUMENTS\"", "a 'b c'")?.unwrap(), "<a><b c><a 'b c'>");
    assert_eq!(output("printf '<%s>' a $1", "")?.unwrap(), "<a>");
    Ok(())
}

#[test]
fn where_quoting_cannot_be_told_only_a_plain_word_is_filled_in() -> Result<()> {
    for script in ["echo $(( $1 ))", "echo \"$(( $1 ))\"", "cat <<E\n$1\nE", "echo \"${UNSET_HERE:-$1}\"", "echo $'$1'"]
    {
        assert_eq!(output(script, "7")?.as_deref(), Some("7\n"), "{script}");
        assert_eq!(output(script, "a[$(pwd)]")?, None, "{script}");
    }
    Ok(())
}
