//! The bridge from the synchronous harness to the asynchronous drivers.

/// Waits for a driver's future, on the main thread.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Handle::current().block_on(future)
}
