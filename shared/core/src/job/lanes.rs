//! Whose turn it is among one tenant's jobs. Jobs of one lane run one after another, and lanes take turns.

use std::collections::{BTreeMap, VecDeque};

use crate::round_robin::RoundRobin;

/// What came of a job's slice. `J` is a job's id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Progress<J> {
    /// The job has more to do at once.
    More,
    /// The job is over, or waits for something. This sweep is done with the job.
    NotNow,
    /// The job cannot run until the given job of the same lane is over.
    Behind(J),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Lane<L, J> {
    /// A named lane, which several jobs can be in.
    Shared(L),
    /// The lane of a job that need not wait for any other.
    Solo(J),
}

/// One tenant's due jobs, by lane. `L` is a lane's name, and `J` a job's id. No lane is ever empty.
pub struct Lanes<L, J>(RoundRobin<Lane<L, J>, VecDeque<J>>);

impl<L, J> Default for Lanes<L, J> {
    fn default() -> Self {
        Self(RoundRobin::default())
    }
}

impl<L: Ord + Clone, J: Ord + Clone> Lanes<L, J> {
    /// Adds `jobs`, each with the name of its lane, or with `None` for a lane of its own. A lane runs its jobs in the
    /// order given. New lanes go to the front, ordered by the `rank` of their first job.
    pub fn add<R: Ord>(&mut self, jobs: impl IntoIterator<Item = (Option<L>, J)>, rank: impl Fn(&J) -> R) {
        let mut lanes = BTreeMap::<_, Vec<J>>::new();
        for (name, job) in jobs {
            let lane = name.map_or_else(|| Lane::Solo(job.clone()), Lane::Shared);
            lanes.entry(lane).or_default().push(job);
        }

        let mut lanes = Vec::from_iter(lanes);
        lanes.sort_by_key(|(_, jobs)| (rank(&jobs[0]), jobs[0].clone()));
        for (lane, jobs) in lanes.into_iter().rev() {
            self.0.join_first(lane).extend(jobs);
        }
    }

    /// The job whose turn it is.
    pub fn next(&self) -> Option<&J> {
        self.0.waiting().next()?.front()
    }

    /// Ends the turn of [`next`](Self::next), and sends its lane to the back.
    pub fn end_turn(&mut self, progress: Progress<J>) {
        let Some((lane, _)) = self.0.start_turn() else { return };
        self.0.end_turn(lane, |jobs| {
            match progress {
                Progress::More => {}
                Progress::NotNow => drop(jobs.pop_front()),
                Progress::Behind(other) => match jobs.iter().position(|job| *job == other) {
                    // Move the other job to the front of the lane.
                    Some(index) => jobs.make_contiguous()[..=index].rotate_right(1),
                    // The other job is not due, so nothing in the lane can run.
                    None => jobs.clear(),
                },
            }
            !jobs.is_empty()
        });
    }
}

impl<J> Progress<J> {
    pub fn more_if(has_more: bool) -> Self {
        if has_more { Self::More } else { Self::NotNow }
    }
}

#[cfg(test)]
mod tests {
    use super::Progress::*;
    use super::*;

    fn order(jobs: &[(Option<char>, u32)], slices: impl IntoIterator<Item = Progress<u32>>) -> Vec<u32> {
        let (mut lanes, mut order) = (Lanes::default(), Vec::new());
        lanes.add(jobs.iter().copied(), |job| *job);
        for progress in slices {
            order.extend(lanes.next());
            lanes.end_turn(progress);
        }
        order
    }

    #[test]
    fn lanes_take_turns_and_a_lanes_jobs_follow_one_another() {
        let jobs = [(Some('a'), 2), (Some('a'), 3), (None, 1), (None, 4)];
        assert_eq!(order(&jobs, [More, More, NotNow, NotNow, NotNow, NotNow, More]), [1, 2, 4, 1, 2, 3]);
    }

    #[test]
    fn a_job_gives_way_to_the_one_that_it_is_behind() {
        let jobs = [(Some('a'), 1), (Some('a'), 2), (Some('a'), 3)];
        assert_eq!(order(&jobs, [Behind(3), NotNow, NotNow, NotNow]), [1, 3, 1, 2]);
        assert_eq!(order(&jobs, [Behind(9), More]), [1]);
    }
}
