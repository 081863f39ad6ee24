//! Waking the sender for rows that have just been written.

use surehook_core::delivery::Delivery;

use crate::Services;

impl Services {
    /// Sends a message for each of `rows` that expects one. Call it only as the winner of the write.
    ///
    /// A failure is only logged: the due index leads the sweeper to the rows, and it rescues them.
    pub async fn wake(&self, rows: &[Delivery], hops: u32) {
        self.wake_each(&rows.iter().map(|row| (row, hops)).collect::<Vec<_>>()).await;
    }

    /// [`wake`](Self::wake) for rows that each have their own count of hops.
    pub async fn wake_each(&self, rows: &[(&Delivery, u32)]) {
        self.queues.wake(rows, self.now()).await;
    }
}
