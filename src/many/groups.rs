//! A fit for each group.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use ndarray::{ArrayView3, ArrayViewMut2, s};

use super::fits::Fits;
use super::queue::Queue;
use super::survey::{Survey, group_keys};
use crate::design::Schema;
use crate::error::{Error, NAME_BYTES, Result, require_memory, zeros};
use crate::kernels::ColumnsMut;
use crate::observer::{Observer, workers};
use crate::settings::{Missing, Reading, Settings, Unseen};
use crate::state::{Moments, Partition, Reader, Running};
use crate::table::{Batch, Label, NO_KEY, Name, Table, key_names, missing_label};

const WHAT: &str = "fit_groups";
/// With more products than this, a group is quicker by a pass of its own.
const MOST_RUNNING: usize = 1 << 18;
/// The rows that are worth a job.
const JOB_ROWS: usize = 1 << 15;

/// What `Fits` knows of its groups.
pub struct GroupLines<'a> {
    pub schema: &'a Schema,
    /// A row for each group.
    pub keys: &'a [Table<'a>],
    pub coef: ArrayView3<'a, f64>,
    pub anchors: ArrayView3<'a, f64>,
}

fn describe(names: Option<Vec<Name>>) -> String {
    let names: Vec<_> =
        names.into_iter().flatten().map(|name| Label::Name(name.into()).to_string()).collect();
    if let [name] = &names[..] { name.clone() } else { format!("({})", names.join(", ")) }
}

/// The batch's groups are the columns of `by`.
pub fn fit_groups(settings: &Settings, batch: &Batch, observer: &dyn Observer) -> Result<Fits> {
    let workers = &workers(settings.reading(), observer)?;
    if batch.groups.is_empty() {
        return Err(Error::setting(
            "by",
            format_args!("None"),
            "labels, or the names of one or more columns",
        ));
    }
    let mut survey = Survey::new(settings, WHAT, batch, workers)?;
    let groups = survey.groups;
    let columns = survey.rows.features() + 2;
    require_memory(
        2 * Moments::working_bytes(columns, columns, 1) * workers.threads().min(groups),
    )?;
    let part = |row: usize| if survey.counts[row] { survey.group(row) } else { groups };
    let partition = Partition::new(survey.counts.len(), groups + 1, part)?;
    let (order, starts) = partition.order();
    let mut fits = Fits::new(&survey, groups, true)?;
    fits.first_rows = zeros(groups)?;
    for (first, &start) in fits.first_rows.iter_mut().zip(starts) {
        *first = order.get(start).copied().unwrap_or(0);
    }
    for &row in order[starts[groups]..].iter().filter(|&&row| survey.keys[row] != NO_KEY) {
        fits.first_rows[survey.group(row)] = row;
    }
    survey.keys = Vec::new();

    let mut jobs: Vec<Range<usize>> = Vec::new();
    for group in 0..groups {
        match jobs.last_mut().filter(|job| starts[group] - starts[job.start] < JOB_ROWS / columns) {
            Some(job) => job.end += 1,
            None => jobs.push(group..group + 1),
        }
    }
    for target in 0..batch.y.columns() {
        let y = batch.y.of_column(target)?;
        let rows = &survey.rows.counted(&order[..starts[groups]], &y);
        let of_job = |job: Range<usize>| {
            let mut queue = Queue::new(settings, &survey.schema, rows, job.len(), workers)?;
            queue.anchors_at_means = settings.fit_intercept;
            let mut reader = Reader::new(rows);
            let mut sums = Running::new(rows);
            for group in job.clone() {
                let own = starts[group]..starts[group + 1];
                if own.is_empty() {
                    queue.solved.push(group, 0);
                    queue.solved.unidentified.push(group);
                } else if own.len() * columns * columns > MOST_RUNNING {
                    queue.gather_alone(group, own)?;
                } else {
                    if settings.fit_intercept {
                        reader.move_origin_to(own.start);
                    }
                    workers.rows_read.fetch_add(own.len(), Relaxed);
                    sums.clear();
                    reader.add(own.clone(), &mut sums);
                    queue.push(group, own, reader.origin(), |queued| queued.copy_from(&sums))?;
                }
            }
            queue.finish()
        };
        workers.fold(jobs.iter().cloned(), of_job, |solved| fits.write(target, &solved))?;
    }
    survey.warn_of_dropped_rows(batch, None, starts[groups], observer)?;
    fits.warn(
        "groups",
        |group| describe(key_names(&batch.groups, fits.first_rows[group])),
        observer,
    );
    Ok(fits)
}

impl GroupLines<'_> {
    /// Writes each row's prediction by its own group's line.
    pub fn predict(
        &self,
        x: &Table,
        by: &[Table],
        reading: Reading,
        out: ArrayViewMut2<f64>,
        observer: &dyn Observer,
    ) -> Result<()> {
        let (count, targets, features) = self.coef.dim();
        let workers = &workers(reading, observer)?;
        let out = self.schema.checked_output(x, out, targets, &|warning| observer.warn(warning))?;
        if by.len() != self.keys.len() {
            let expected =
                format!("as many columns of labels as the fits had ({})", self.keys.len());
            return Err(Error::setting("by", format_args!("{}", by.len()), expected));
        }
        by.iter().try_for_each(|labels| x.check_length("by", labels))?;
        // Each key's names, and its place in the table.
        require_memory(NAME_BYTES * count * (by.len() + 1))?;
        let known: HashMap<_, _> =
            (0..count).filter_map(|group| Some((key_names(self.keys, group)?, group))).collect();
        let (keys, distinct) = group_keys(by, workers)?;
        let mut groups = vec![None; distinct];
        let mut is_met = vec![false; distinct];
        for (row, &key) in keys.iter().enumerate() {
            match is_met.get_mut(key as usize) {
                None if reading.missing == Missing::Raise => return Err(missing_label("by", row)),
                Some(is_met @ false) => {
                    let names = key_names(by, row);
                    *is_met = true;
                    groups[key as usize] =
                        names.as_ref().and_then(|names| known.get(names).copied());
                    if groups[key as usize].is_none() && reading.unseen != Unseen::Nan {
                        let key = describe(names);
                        return Err(Error::Mismatch(format!(
                            "by has the key {key} at row {row}, which has no fit; correct it, or fit with unseen=\"nan\""
                        )));
                    }
                }
                _ => {}
            }
        }
        workers.for_each(x.chunks_of(out, targets), |(rows, out)| {
            let mut values = vec![0.0; features];
            for (row, out) in rows.zip(out.chunks_mut(targets)) {
                out.fill(f64::NAN);
                let Some(&Some(group)) = groups.get(keys[row] as usize) else { continue };
                for (target, out) in out.iter_mut().enumerate() {
                    let anchor =
                        self.anchors.slice(s![group, target, ..]).to_slice().unwrap_or_default();
                    x.read(
                        row..row + 1,
                        0,
                        &anchor[..features],
                        ColumnsMut { values: &mut values, stride: 1 },
                    );
                    // A column that was constant has no coefficient, and needs none at that value.
                    let terms = (0..features).filter(|&j| values[j] != 0.0);
                    *out = anchor[features]
                        + terms.map(|j| values[j] * self.coef[(group, target, j)]).sum::<f64>();
                }
                if !out[0].is_finite() {
                    x.inspect_row("X", row, reading.missing == Missing::Drop)?;
                }
            }
            Ok(())
        })
    }
}
