//! A fit for each group.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use ndarray::{ArrayView3, ArrayViewMut2};

use super::ambiguity::Ambiguity;
use super::columns::{Number, SharedColumns};
use super::fits::Fits;
use super::general::General;
use super::lines::RowsToPredict;
use super::queue::Queue;
use super::solved::{Flaw, Solved};
use super::survey::{Survey, group_keys};
use super::systems::Parts;
use crate::design::{Expanded, Schema};
use crate::error::{Error, NAME_BYTES, Result, require_memory, zeros};
use crate::kernels::Workers;
use crate::observer::{Observer, workers};
use crate::plan::group_by_sums;
use crate::settings::{Missing, Reading, Settings, Unseen};
use crate::state::{Moments, Partition, Reader};
use crate::table::{Batch, Label, NO_KEY, Name, Table, key_names, missing_label};

const WHAT: &str = "fit_groups";
/// The rows that are worth a job.
const JOB_ROWS: usize = 1 << 15;

/// What `Fits` knows of its groups.
pub struct GroupLines<'a> {
    pub schema: &'a Schema,
    pub settings: &'a Settings,
    /// A row for each group.
    pub keys: &'a [Table<'a>],
    pub coef: ArrayView3<'a, f64>,
    pub anchors: ArrayView3<'a, f64>,
    pub ambiguous: &'a [usize],
    pub ambiguities: &'a [f64],
}

fn describe(names: Option<Vec<Name>>) -> String {
    let names: Vec<_> =
        names.into_iter().flatten().map(|name| Label::Name(name.into()).to_string()).collect();
    if let [name] = &names[..] { name.clone() } else { format!("({})", names.join(", ")) }
}

/// The batch's groups are the columns of `by`.
pub fn fit_groups(settings: &Settings, given: &Batch, observer: &dyn Observer) -> Result<Fits> {
    let workers = &workers(settings.reading(), observer)?;
    if given.groups.is_empty() {
        return Err(Error::setting(
            "by",
            format_args!("None"),
            "labels, or the names of one or more columns",
        ));
    }
    settings.check_for_groups()?;
    let batch = &Expanded::whole(settings, given, workers)?;
    let mut survey = Survey::new(settings, WHAT, batch, workers)?;
    let groups = survey.groups;
    let numbers = survey.columns.numbers.len() + 2;
    require_memory(
        2 * Moments::working_bytes(numbers, numbers, 1) * workers.threads().min(groups),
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

    let columns = survey.columns.width + 2;
    let mut jobs: Vec<Range<usize>> = Vec::new();
    for group in 0..groups {
        match jobs.last_mut().filter(|job| starts[group] - starts[job.start] < JOB_ROWS / columns) {
            Some(job) => job.end += 1,
            None => jobs.push(group..group + 1),
        }
    }

    General::for_each_target(&survey, &order[..starts[groups]], workers, |target, general| {
        workers.fold(
            jobs.iter().cloned(),
            |job| solve(general, job, starts),
            |solved| fits.write(target, &solved, &survey.columns, |group| group),
        )
    })?;
    survey.warn_of_dropped_rows(given, None, starts[groups], observer)?;
    fits.warn(
        &survey,
        "groups",
        |group| describe(key_names(&batch.groups, fits.first_rows[group])),
        observer,
    );
    Ok(fits)
}

/// `starts` says where each group's rows begin.
fn solve(general: &General, groups: Range<usize>, starts: &[usize]) -> Result<Solved> {
    let General { survey, summed: rows, workers, .. } = *general;
    let mut solved = Solved::new(&survey.columns, groups.len())?;
    let has_levels = !survey.columns.categories.is_empty();
    let mut running = None;
    for group in groups {
        let own = starts[group]..starts[group + 1];
        if own.is_empty() {
            solved.push(group, 0);
            solved.flag(Flaw::Unidentified);
            continue;
        }
        if !group_by_sums(own.len(), rows.features(), has_levels) {
            general.gather(group, own, &mut solved)?;
            continue;
        }
        let (queue, reader, sums) = match &mut running {
            Some(own) => own,
            None => running.insert((
                Queue::new(general, Parts::Groups)?,
                Reader::new(rows),
                general.no_sums(),
            )),
        };
        if survey.columns.has_intercept {
            reader.move_origin_to(own.start);
        }
        workers.rows_read.fetch_add(own.len(), Relaxed);
        sums.clear();
        reader.add(own.clone(), sums);
        queue.push(
            group..group + 1,
            own,
            reader,
            |queued| queued.sums.copy_from(sums),
            &mut solved,
        )?;
    }
    running.map_or(Ok(()), |(mut queue, ..)| queue.flush(&mut solved))?;
    solved.settle(&survey.columns, false);
    Ok(solved)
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
        let (count, targets, coefs) = self.coef.dim();
        let columns = &SharedColumns::new(self.schema, self.settings);
        if coefs != columns.of_coefs.len()
            || self.anchors.dim() != (count, targets, columns.width + 1)
        {
            return Err(Error::Mismatch(
                "the fits' arrays don't match their columns; fit again".into(),
            ));
        }
        let workers = &workers(reading, observer)?;
        let warn = &|warning| observer.warn(warning);
        let no_means = &|| {
            Err(Error::unavailable("missing=\"fill\"", "these fits have no means to fill with"))
        };
        let features = self.schema.features_of(x, no_means, reading, warn, workers)?;
        let x = features.as_ref().unwrap_or(x);
        let out = self.schema.checked_output(x, out, targets, warn)?;
        if by.len() != self.keys.len() {
            let expected =
                format!("as many columns of labels as the fits had ({})", self.keys.len());
            return Err(Error::setting("by", format_args!("{}", by.len()), expected));
        }
        by.iter().try_for_each(|labels| x.check_length("by", labels))?;
        let (keys, groups) = self.groups_of(by, reading, workers)?;
        let new = &RowsToPredict::new(x, self.schema, columns, reading.unseen);
        workers.for_each(x.chunks_of(out, targets), |(rows, out)| {
            out.fill(f64::NAN);
            let rows: Vec<_> = rows.collect();
            new.for_each(&rows, |place, values| {
                let row = rows[place];
                let out = &mut out[place * targets..][..targets];
                let Some(&Some(group)) = groups.get(keys[row] as usize) else { return Ok(()) };
                for (target, out) in out.iter_mut().enumerate() {
                    let slope = |own: &Number| self.coef[(group, target, own.place)];
                    let ambiguity = self.ambiguity(group, target, columns);
                    *out = values.predict(self.anchor(group, target), slope, ambiguity);
                }
                if out[0].is_finite()
                    || x.inspect_row("X", row, reading.missing != Missing::Raise)?
                {
                    return Ok(());
                }
                match values.new_level(self.anchor(group, 0)) {
                    Some(feature) if reading.unseen == Unseen::Raise => {
                        Err(self.unseen_level(x, row, feature, group))
                    }
                    _ => Ok(()),
                }
            })
        })
    }

    fn unseen_level(&self, x: &Table, row: usize, feature: usize, group: usize) -> Error {
        Error::Mismatch(format!(
            "X's column {} has the level {:?} at row {row}, which the group {} never had; correct it, \
             or fit with unseen=\"mean\" for the group's average effect, or with unseen=\"nan\"",
            self.schema.feature_label(feature),
            x.label_at(row, feature).unwrap_or_default(),
            describe(key_names(self.keys, group)),
        ))
    }

    fn ambiguity(&self, group: usize, target: usize, columns: &SharedColumns) -> Option<&[f64]> {
        let count = self.ambiguous.get(group * self.coef.dim().1 + target)?;
        self.ambiguities.chunks_exact(Ambiguity::floats(columns.width)).nth(count.checked_sub(1)?)
    }

    fn anchor(&self, group: usize, target: usize) -> &[f64] {
        let (_, targets, size) = self.anchors.dim();
        &self.anchors.as_slice().unwrap_or_default()[(group * targets + target) * size..][..size]
    }

    /// Each row's key, and each key's group if it has one.
    fn groups_of(
        &self,
        by: &[Table],
        reading: Reading,
        workers: &Workers,
    ) -> Result<(Vec<u32>, Vec<Option<usize>>)> {
        let count = self.coef.dim().0;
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
        Ok((keys, groups))
    }
}
