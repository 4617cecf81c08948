//! Runs one trial: prepares the servers and the data, starts the contender, and hands it to the workload.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::CompareOptions;
use super::servers::ServerProcesses;
use crate::blocking::block_on;
use crate::case::{Case, Contender, HistoryKind, Workload};
use crate::contenders::hotrow::{Hotrow, HotrowSetup};
use crate::contenders::peer::{PeerSetup, RunningPeer};
use crate::contenders::{RunningContender, ScratchData};
use crate::database::wal::WalControl;
use crate::peers::Peer;
use crate::sample::{Figure, Sample};
use crate::terminal;
use crate::workloads::{self, OrderHistory, Trial, TrialSpec};

/// Data that stays from one trial to the next.
struct KeptData {
    data: Rc<ScratchData>,
    history: OrderHistory,
}

pub struct TrialRunner<'a> {
    options: &'a CompareOptions,
    servers: ServerProcesses,
    wal: Option<WalControl>,
    kept: BTreeMap<(Contender, HistoryKind), KeptData>,
}

impl<'a> TrialRunner<'a> {
    pub fn new(options: &'a CompareOptions) -> Result<Self> {
        let mut wal = None;
        if options.prepare_wal {
            let control = wal.insert(block_on(WalControl::connect(&options.database))?);
            if !options.brief {
                terminal::show_trial("allocating the WAL".into());
                block_on(control.allocate())?;
            }
        }
        Ok(Self { options, servers: ServerProcesses::find(options), wal, kept: BTreeMap::new() })
    }

    pub fn try_once(&mut self, spec: &TrialSpec) -> Result<Sample> {
        let Some(kind) = spec.case.workload.history() else {
            return self.measure(spec, self.empty_data(spec)?, None);
        };
        let key = (spec.case.contender, kind);
        let mut kept = match self.kept.remove(&key) {
            Some(kept) => kept,
            None => self.load_history(spec, kind)?,
        };
        let sample = self.measure(spec, kept.data.clone(), Some(&mut kept.history))?;
        // Otherwise the history may no longer say what is stored, and the next trial loads a new one.
        if sample.faults().is_empty() && sample.outcomes.in_doubt() == 0 {
            kept.data.vacuum()?;
            self.kept.insert(key, kept);
        }
        Ok(sample)
    }

    fn empty_data(&self, spec: &TrialSpec) -> Result<Rc<ScratchData>> {
        ScratchData::create(spec.case.contender, &self.options.database, self.options.redis.as_deref()).map(Rc::new)
    }

    fn load_history(&self, spec: &TrialSpec, kind: HistoryKind) -> Result<KeptData> {
        let data = self.empty_data(spec)?;
        let running = self.start(spec, data.clone())?;
        let history = OrderHistory::load(&Trial { spec, running: &*running, stores: None }, kind)?;
        drop(running);
        data.vacuum()?;
        Ok(KeptData { data, history })
    }

    fn start(&self, spec: &TrialSpec, data: Rc<ScratchData>) -> Result<Box<dyn RunningContender>> {
        let Case { workload, contender, .. } = spec.case;
        let instances = workload.instances();
        let mut setup =
            HotrowSetup { instances, lift_rate_limits: workload.has_callers_without_a_key(), ..HotrowSetup::default() };
        match contender {
            Contender::Hotrow => {
                setup.pool_size = self.options.hotrow_pool_size;
                setup.width = self.options.hotrow_width;
            }
            Contender::Baseline => setup.build = self.options.baseline.clone(),
            Contender::Peer(peer) => {
                let pool_size = spec.pool_size.context("a peer needs a pool size")?;
                let setup = PeerSetup { peer, instances, pool_size, redis: self.options.redis.as_deref() };
                return Ok(Box::new(RunningPeer::start(data, &setup)?));
            }
        }
        Ok(Box::new(Hotrow::start(data, &setup)?))
    }

    fn measure(
        &mut self,
        spec: &TrialSpec,
        data: Rc<ScratchData>,
        history: Option<&mut OrderHistory>,
    ) -> Result<Sample> {
        let Case { workload, contender, connections } = spec.case;
        let mut segments_before = 0;
        if let Some(wal) = &mut self.wal {
            block_on(wal.checkpoint())?;
            segments_before = block_on(wal.segment_count())?;
        }
        let running = self.start(spec, data)?;
        let trial = Trial { spec, running: &*running, stores: self.servers.used_by(contender) };
        let mut sample = workloads::run(&trial, history)?;

        sample.peak_memory_mb = running.peak_memory_mb();
        if let Some(rate) = spec.rate {
            sample.set(Figure::OfferedPerSecond, rate);
        }
        if let Some(wal) = &mut self.wal {
            let created = block_on(wal.segment_count())? - segments_before;
            if created > 0 {
                sample.set(Figure::NewWalSegments, created as f64);
            }
        }
        if contender == Contender::Peer(Peer::Unguarded) {
            sample.expect_overselling(workload == Workload::HotRow && connections > 1);
        }
        if !sample.faults().is_empty() {
            terminal::log(&format!("{contender}'s log ends:\n{}", running.log()));
        }
        Ok(sample)
    }
}
