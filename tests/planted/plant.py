"""Plants every bug in the checkout that it is run in, each behind a switch. It prints their names.

So one build serves for all: `PLANTED=name` in the environment turns one on.
"""

from pathlib import Path

CORE, SERVICE, TABLE = "shared/core/src/", "shared/service/src/", "shared/store/src/table/"

# The name, the file, the text that is there, and what takes its place. In that, {} is the old text and ON the switch.
BUGS = [
    (
        "a marker counts before it is stored",
        SERVICE + "publish/marking.rs",
        "let events = table.add_to_marker(&addition).await?;",
        "if ON { table.with_traffic(tenant, now, |traffic| traffic.confirm(&addition)); } {}",
    ),
    (
        "a marker covers a row of another minute",
        CORE + "deliveries/marker.rs",
        "(self.since..=self.until()).contains(&row.seq.time())",
        "(ON || {})",
    ),
    ("a late row is not marked again", SERVICE + "publish/marking.rs", "marker.may_be_over(now)", "!ON && {}"),
    (
        "a marker is removed though it was added to",
        TABLE + "markers.rs",
        "self.unless_refused(|| delete",
        "if ON { return self.delete(&**marker).await; } {}",
    ),
    ("a marker is removed though a rescue failed", SERVICE + "sweep/markers.rs", "|= !is_whole", "{} && !ON"),
    ("a marker is checked in shard 0 alone", TABLE + "markers.rs", "if marker.is_spread", "{} && !ON"),
    ("a repeat leaves a page free", TABLE + "feed.rs", "FeedPage::empty(event)", "{}.filter(|_| !ON)"),
    ("a cursor passes the rest of its page", TABLE + "feed.rs", ".ok()?.page()", "{}.filter(|_| !ON)"),
    ("the feed is read in shard 0 alone", TABLE + "feed.rs", "account.spread", "{}.filter(|_| !ON)"),
    (
        "a log is spread without a word to its readers",
        SERVICE + "publish/publishing.rs",
        "let is_behind =",
        "if ON { return Ok(true); } {}",
    ),
    ("an erasure leaves a log's shards", TABLE + "erasure.rs", "(0..=last_shard)", "{}.take(if ON { 1 } else { 9 })"),
    (
        "subscriptions are remembered past a change",
        TABLE + "routing.rs",
        "known.stamp == account.subscriptions_stamp",
        "(ON || {})",
    ),
    ("a change leaves the account's copy", TABLE + "routing.rs", 'item.contains_key("spread")', "{} && !ON"),
    (
        "a renewal overwrites a void copy",
        TABLE + "account_copies.rs",
        "let written = match copy {",
        "{} _ if ON => self.put(&renewed).await.map(|()| None),",
    ),
    (
        "a step names a sheaf that was not stored",
        TABLE + "sheaves.rs",
        "policy.retention())?).await",
        "{}.or_else(|error| if ON { Ok(()) } else { Err(error) })",
    ),
    ("a sheaf whose step was lost is shown", CORE + "deliveries/filing.rs", "Some(sheaf.id) == next", "ON || {}"),
    (
        "an erasure leaves the key to the answers",
        CORE + "deliveries/erasing.rs",
        "self.filed.iter_mut()",
        "{}.filter(|_| !ON)",
    ),
    (
        "format 4 is written beside the release",
        TABLE + "gate.rs",
        "let first = Gate::at(self.format_before_the_gate().await?);",
        "{} let first = if ON { Gate::at(FORMAT) } else { first };",
    ),
]

for name, file, old, new in BUGS:
    source = Path(file).read_text()
    assert source.count(old) == 1, f"{file} no longer has one place for: {name}"
    switch = f'std::env::var("PLANTED").is_ok_and(|bug| bug == "{name}")'
    Path(file).write_text(source.replace(old, new.replace("ON", switch).replace("{}", old)))
    print(name)
