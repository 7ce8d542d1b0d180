"""Takes a safeguard away from outside, to show that the trials would notice its absence."""

import argparse

from trials.cluster.pool import Cluster

_TRIGGER = """
    CREATE FUNCTION control() RETURNS trigger LANGUAGE plpgsql AS $$ DECLARE last bigint; BEGIN {} RETURN NEW; END $$;
    CREATE TRIGGER control BEFORE UPDATE OF epoch ON sprag.tasks FOR EACH ROW EXECUTE FUNCTION control();
"""
_WITHOUT = {
    # Every owner gets the same epoch, so none is ever refused.
    "fence": "NEW.epoch := 1;",
    # The next worker finds an open call as if it had not begun.
    "closing": r"""
        DELETE FROM sprag.appends
        WHERE NEW.epoch <> OLD.epoch AND session = NEW.session AND events LIKE '%"type":"call_started"%'
          AND last_seq = (SELECT last_seq FROM sprag.sessions WHERE id = NEW.session) RETURNING last_seq - 1 INTO last;
        UPDATE sprag.sessions
        SET last_seq = last, summary = regexp_replace(summary, '"last_event_seq":\d+', '"last_event_seq":' || last)
        WHERE id = NEW.session AND last IS NOT NULL;
    """,
}


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--without", choices=_WITHOUT, help="take this safeguard away; the trial must then fail")


def apply(cluster: Cluster, without: str | None) -> None:
    if without:
        cluster.postgres.sql(_TRIGGER.format(_WITHOUT[without]))
