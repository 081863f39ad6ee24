//! The last count of what a deleted subscription or account leaves, before its erasure removes that.

use surehook_core::counts::account_hour::AccountHour;
use surehook_core::job::erasure::Erasure;
use surehook_core::planted::is_bug_planted;
use surehook_core::timing::COUNTED_WITHIN;
use surehook_core::value::ids::Uid;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::repo::count_sums::CountedHour;

use crate::context::Context;
use crate::count;
use crate::count::scan;

const STRETCHES_PER_SLICE: usize = 20;

/// Counts a bounded part of what `erasure` is to remove, and returns the erasure as it then stands.
///
/// A count that still fails after [`COUNTED_WITHIN`] is given up, so that no damaged item keeps deleted data for good.
pub(crate) async fn run_slice(cx: &Context, erasure: &Erasure) -> Result<Erasure> {
    match count_slice(cx, erasure).await {
        Err(error) if cx.now() > erasure.deleted_at + COUNTED_WITHIN => {
            tracing::error!(%error, "deleted data is erased without its last count");
            Ok(Erasure { is_counted: true, due_at: cx.now(), ..erasure.clone() })
        }
        counted => counted,
    }
}

async fn count_slice(cx: &Context, erasure: &Erasure) -> Result<Erasure> {
    let mut next = Erasure { due_at: cx.now(), ..erasure.clone() };
    if !count::is_on(cx).await? || is_bug_planted("an erasure counts nothing") {
        return Ok(Erasure { is_counted: true, ..next });
    }
    if cx.now() < erasure.writes_over_at() {
        return Ok(Erasure { due_at: erasure.writes_over_at(), ..next });
    }

    let mut stretches_left = STRETCHES_PER_SLICE;
    let mut hours = repo::account_hours::open(&cx.table, &erasure.tenant, erasure.counted_to);
    while let Some(read) = hours.next().await? {
        let mut counted = read.record();
        let is_done = count_for_good(cx, &mut counted, erasure.subscription.as_ref(), &mut stretches_left).await?;

        let hour = counted.hour;
        let is_stored =
            counted == read.record() || repo::count_sums::save(&cx.table, &[CountedHour { read, counted }]).await? > 0;
        if !is_done || !is_stored {
            return Ok(next);
        }
        next.counted_to = Some(hour);
    }
    Ok(Erasure { is_counted: true, ..next })
}

/// Settles every row that `hour` has in `log`, or with `None` in any log, and then counts its feed too. Returns false if
/// `stretches_left` ran out first.
async fn count_for_good(
    cx: &Context,
    hour: &mut AccountHour,
    log: Option<&Uid>,
    stretches_left: &mut usize,
) -> Result<bool> {
    let is_whole_account = log.is_none();
    loop {
        let mut to_settle = hour.logs.iter_mut().filter(|(uid, _)| log.is_none_or(|log| log == *uid));
        let open_log = to_settle.find(|(_, count)| count.is_open());
        let needs_feed = is_whole_account && !hour.feed.is_done;
        if open_log.is_none() && !needs_feed {
            break;
        }
        let Some(left) = stretches_left.checked_sub(1) else { return Ok(false) };
        *stretches_left = left;

        if let Some((uid, count)) = open_log {
            count.start_last_scan();
            let uid = uid.clone();
            scan::count_rows(cx, hour, &uid, None).await?;
        } else {
            scan::count_events(cx, hour).await?;
        }
    }

    if is_whole_account {
        hour.finish_count(cx.now());
    }
    Ok(true)
}
