//! A call that is held up for far longer than any time-out allows, as in a function that is frozen.

use tokio::sync::watch::Sender;

use surehook_local::tap::Call;

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    None,
    Wanted,
    Holding,
    LetGo,
}

/// Holds up one publish, whose events have [`Stall::TAG`] in their ids.
#[derive(Default)]
pub(super) struct Stall(Sender<Stage>);

impl Stall {
    pub(super) const TAG: &str = "stalled";
    /// With this tag it is held up as it stores its events. With the other, as it stores its rows.
    pub(super) const EARLY_TAG: &str = "stalled-early";

    pub(super) async fn before(&self, call: Call<'_>, is_overtaken: bool) {
        let is_its_rows = call.body.contains(Self::TAG) && call.body.contains("INSERT") && call.body.contains("\"L#");
        let is_the_place = is_its_rows || call.body.contains(Self::EARLY_TAG);
        if is_the_place && self.0.send_if_modified(|stage| move_on(stage, Stage::Wanted, Stage::Holding)) {
            self.reaches(|stage| stage != Stage::Holding).await;
        }
        // The rows land between the sweep's reading of their minute and its removal of their marker.
        let removes_a_marker = call.operation == "DeleteItem" && call.body.contains("marker#");
        if removes_a_marker && is_overtaken {
            self.let_go();
            self.reaches(|stage| stage != Stage::LetGo).await;
        }
    }

    /// Runs `publish`, and `meanwhile` while it is held up.
    pub(super) async fn during<T>(&self, publish: impl Future<Output = T>, meanwhile: impl Future) -> T {
        self.0.send_replace(Stage::Wanted);
        let publishing = async { (publish.await, self.0.send_replace(Stage::None)).0 };
        let waiting = async {
            if self.reaches(|stage| stage != Stage::Wanted).await == Stage::Holding {
                meanwhile.await;
                self.let_go();
            }
        };
        tokio::join!(publishing, waiting).0
    }

    fn let_go(&self) {
        self.0.send_if_modified(|stage| move_on(stage, Stage::Holding, Stage::LetGo));
    }

    async fn reaches(&self, holds: impl Fn(Stage) -> bool) -> Stage {
        *self.0.subscribe().wait_for(|stage| holds(*stage)).await.unwrap()
    }
}

fn move_on(stage: &mut Stage, from: Stage, to: Stage) -> bool {
    let is_there = *stage == from;
    *stage = if is_there { to } else { *stage };
    is_there
}
