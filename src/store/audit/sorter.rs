//! An external merge sort: sorted runs in a temporary file, which has no name and so cannot outlive the process.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// About 4 MB of usual records, and 35 MB of the longest.
const RUN_RECORDS: usize = 1 << 16;
/// Holds a record's longest text.
const SCRATCH_BYTES: usize = 512;

pub(super) struct Sorter<Record> {
    unsorted: Vec<Record>,
    file: Option<File>,
    /// Where each run ends in the file.
    run_ends: Vec<u64>,
    /// Reported when the records are asked for.
    failure: Option<io::Error>,
}

impl<Record> Default for Sorter<Record> {
    fn default() -> Self {
        Self { unsorted: vec![], file: None, run_ends: vec![], failure: None }
    }
}

impl<Record: Ord + Serialize + DeserializeOwned> Sorter<Record> {
    pub fn push(&mut self, record: Record) {
        self.unsorted.push(record);
        if self.unsorted.len() == RUN_RECORDS
            && let Err(error) = self.write_run()
        {
            self.failure.get_or_insert(error);
        }
    }

    fn write_run(&mut self) -> io::Result<()> {
        self.unsorted.sort_unstable();
        let mut bytes = vec![];
        for record in self.unsorted.drain(..) {
            bytes = postcard::to_extend(&record, bytes).map_err(io::Error::other)?;
        }
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        file.write_all(&bytes)?;
        self.run_ends.push(self.run_ends.last().unwrap_or(&0) + bytes.len() as u64);
        Ok(())
    }

    /// After an error, `visit` has seen only some of the records.
    pub fn read_sorted(mut self, visit: impl FnOnce(&mut dyn Iterator<Item = Record>)) -> io::Result<()> {
        if self.file.is_some() {
            self.write_run()?;
        }
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        let Some(file) = &self.file else {
            self.unsorted.sort_unstable();
            visit(&mut self.unsorted.into_iter());
            return Ok(());
        };
        drop(self.unsorted);
        let mut merge = Merge::of(file, &self.run_ends)?;
        let mut outcome = Ok(());
        visit(&mut std::iter::from_fn(|| merge.next().map_err(|error| outcome = Err(error)).ok()?));
        outcome
    }
}

struct Merge<'a, Record> {
    runs: Vec<BufReader<FileRange<'a>>>,
    /// The next record of each run, with the run's position.
    heads: BinaryHeap<Reverse<(Record, usize)>>,
    scratch: [u8; SCRATCH_BYTES],
}

impl<'a, Record: Ord + DeserializeOwned> Merge<'a, Record> {
    fn of(file: &'a File, run_ends: &[u64]) -> io::Result<Self> {
        let mut merge = Self { runs: vec![], heads: BinaryHeap::new(), scratch: [0; SCRATCH_BYTES] };
        let mut offset = 0;
        for (position, &end) in run_ends.iter().enumerate() {
            let mut run = BufReader::new(FileRange { file, offset, end });
            merge.heads.extend(read_record(&mut run, &mut merge.scratch)?.map(|record| Reverse((record, position))));
            merge.runs.push(run);
            offset = end;
        }
        Ok(merge)
    }

    fn next(&mut self) -> io::Result<Option<Record>> {
        let Some(mut head) = self.heads.peek_mut() else { return Ok(None) };
        let Reverse((least, position)) = &mut *head;
        match read_record(&mut self.runs[*position], &mut self.scratch)? {
            Some(following) => Ok(Some(std::mem::replace(least, following))),
            None => Ok(Some(PeekMut::pop(head).0.0)),
        }
    }
}

fn read_record<Record: DeserializeOwned>(run: &mut impl BufRead, scratch: &mut [u8]) -> io::Result<Option<Record>> {
    if run.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let (record, _) = postcard::from_io((run, scratch)).map_err(io::Error::other)?;
    Ok(Some(record))
}

/// Lets all runs share one file descriptor.
struct FileRange<'a> {
    file: &'a File,
    offset: u64,
    end: u64,
}

impl Read for FileRange<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = buffer.len().min((self.end - self.offset) as usize);
        let count = self.file.read_at(&mut buffer[..wanted], self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_records_comes_back_sorted_and_only_a_run_stays_in_memory() {
        for count in [0, 5, RUN_RECORDS, 2 * RUN_RECORDS + 7] {
            let record = |n: usize| (n * 7919 % 1009, "é".repeat(n % 128), "k".repeat(n % 256));
            let mut sorter = Sorter::default();
            (0..count).for_each(|n| sorter.push(record(n)));
            assert!(sorter.unsorted.capacity() <= RUN_RECORDS);
            let mut expected: Vec<_> = (0..count).map(record).collect();
            expected.sort();
            let mut sorted = vec![];
            sorter.read_sorted(|records| sorted.extend(records)).unwrap();
            assert!(sorted == expected, "{count} records");
        }
    }
}
