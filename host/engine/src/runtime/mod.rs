//! What every task of a run shares: options, stop signals, metrics, taps, the memory limit, and the scheduling of time.

pub mod alignment;
mod crash_budget;
mod memory;
mod meter;
mod options;
mod stop;
mod tap;
pub mod tasks;
mod tick_demand;
mod timer_queue;

pub use self::alignment::SourceAlignment;
pub use self::memory::{Footprint, MemoryGauge, system_memory};
pub use self::meter::{Meter, SetAside, SetAsideCount};
pub use self::options::{RunOptions, ThreadPools};
pub use self::stop::{StopHandle, StopSignal, SwapRequest, SwapSignal};
pub use self::tap::{PlanTaps, Tap, TapBatch, TapReader, TapSample, Taps};
pub use self::tasks::{TaskSet, yield_worker_thread};
pub use self::tick_demand::{Deadline, MergeGuard, TickDemand};
pub use self::timer_queue::{NEVER, TimerQueue};
