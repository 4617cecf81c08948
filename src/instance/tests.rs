//! A bug in a background task stops it only for a moment.

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::queue::QueueSettings;
use crate::store::simulated::SimulatedServer;

#[tokio::test(start_paused = true)]
async fn each_background_task_starts_again_after_a_panic() {
    let server = SimulatedServer::new(0, "", Box::new(|_| ()));
    let stores = server.connect(CancellationToken::new()).await;
    let metrics = Arc::new(Metrics::default());
    let queue = Queue::new(QueueSettings::default(), stores.clone(), metrics.clone());
    let reporter = Reporter::start("here".into(), stores.clone(), queue.clone(), metrics.clone()).await.unwrap();
    let _tasks = spawn_background_tasks(&stores, &queue, &reporter, &metrics);

    // More panics in each statement than there are tasks that run it.
    for (earlier, statement) in (0..).zip(["due_holds", "update_instance", "clock"].repeat(4)) {
        *server.panic_at.lock() = Some(statement);
        sleep(Duration::from_secs(10)).await;
        assert_eq!(metrics.task_panics.get(), earlier + 1, "nothing runs {statement} any more");
    }
}
