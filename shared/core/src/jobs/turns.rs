//! Whose turn it is among one tenant's jobs. Jobs of one lane run one after another, and lanes take turns.

use std::collections::VecDeque;

/// What came of a job's slice.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Progress<J> {
    /// It has more to do at once.
    More,
    /// It is over, or waits for something. This sweep is done with it.
    NotNow,
    /// It cannot run before this other job of its lane is over.
    Behind(J),
}

struct Lane<L, J> {
    /// `None` for a job that need not wait for any other.
    name: Option<L>,
    /// Never none.
    jobs: VecDeque<J>,
}

pub struct Lanes<L, J>(VecDeque<Lane<L, J>>);

impl<L, J> Default for Lanes<L, J> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<L: PartialEq, J: PartialEq> Lanes<L, J> {
    /// Adds jobs in the order in which each lane is to run them. New lanes go first, by their first job's `rank`.
    pub fn add<R: Ord>(&mut self, jobs: impl IntoIterator<Item = (Option<L>, J)>, rank: impl Fn(&J) -> R) {
        let mut new_lanes = 0;
        for (name, job) in jobs {
            match self.0.iter_mut().find(|lane| name.is_some() && lane.name == name) {
                Some(lane) => lane.jobs.push_back(job),
                None => {
                    self.0.insert(new_lanes, Lane { name, jobs: [job].into() });
                    new_lanes += 1;
                }
            }
        }
        self.0.make_contiguous()[..new_lanes].sort_by_key(|lane| rank(&lane.jobs[0]));
    }

    /// The job whose turn it is.
    pub fn next(&self) -> Option<&J> {
        self.0.front()?.jobs.front()
    }

    /// Ends the turn of [`next`](Self::next), and sends its lane to the back.
    pub fn end_turn(&mut self, progress: Progress<J>) {
        let Some(mut lane) = self.0.pop_front() else { return };
        match progress {
            Progress::More => {}
            Progress::NotNow => drop(lane.jobs.pop_front()),
            Progress::Behind(other) => match lane.jobs.iter().position(|job| *job == other) {
                Some(place) => lane.jobs.make_contiguous()[..=place].rotate_right(1),
                // That job is not due, so nothing in the lane can run.
                None => lane.jobs.clear(),
            },
        }
        self.0.extend((!lane.jobs.is_empty()).then_some(lane));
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
