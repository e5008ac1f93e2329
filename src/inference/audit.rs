//! A further pass for robust errors, if the first leaves a doubt: whether some row or cluster decides a
//! coefficient by itself.

use serde::{Deserialize, Serialize};

use super::confined::Marks;
use super::covariance::Covariance;
use super::errors::Inference;
use super::leave_out::{LeftOut, SetAside, state_with};
use super::meat::{Cause, Meat};
use super::products::{about_the_centre, add_products};
use super::scores::{Chunk, Scores};
use crate::error::{Result, zeros};
use crate::kernels::{Triangle, Workers};
use crate::settings::Cov;
use crate::state::State;
use crate::table::{Batch, KeyReader, Name, Table};

#[derive(Default, Serialize, Deserialize)]
pub struct Audit {
    /// Whether to set aside the rows of leverage near 1.
    pub has_rows: bool,
    pub marks: Vec<Marks>,
    /// Each costs a state without its clusters.
    pub left_out: Vec<Suspects>,
}

/// Each is a way and one of its clusters. They are left out together, and by halves if that loses a column.
pub type Suspects = Vec<(usize, Name)>;

/// Into so many sets, of which none is empty.
pub fn split(suspects: &[(usize, Name)], sets: usize) -> impl Iterator<Item = Suspects> {
    suspects.chunks(suspects.len().div_ceil(sets).max(1)).map(<[_]>::to_vec)
}

/// What an `Audit` asked for, part by part.
#[derive(Clone, Serialize, Deserialize)]
pub struct Audited {
    rows: Option<SetAside>,
    marked: Vec<Vec<Triangle>>,
    states: Vec<Option<State>>,
}

impl Audit {
    pub fn over(
        &self,
        scores: &Scores,
        batch: &Batch,
        clusters: &[Table],
        Inference { coding, .. }: &Inference,
        workers: &Workers,
    ) -> Result<Audited> {
        let design = scores.design;
        let keys = clusters.iter().map(KeyReader::new).collect::<Result<Vec<_>>>()?;
        let marked =
            self.marks.iter().map(|marks| marks.products(scores, &keys[marks.way], workers));
        let mut found =
            Audited { rows: None, marked: marked.collect::<Result<_>>()?, states: Vec::new() };
        if !self.has_rows && self.left_out.is_empty() {
            return Ok(found);
        }
        let mut weights = zeros(scores.rows.len())?;
        let mut near_one = Vec::new();
        let keep = |chunk: Chunk| {
            near_one.extend(chunk.near_one.iter().map(|i| chunk.span.rows.start + i));
            weights[chunk.span.rows].copy_from_slice(&chunk.weights);
            Ok(())
        };
        scores.pass(0, Ok, keep, workers)?;
        if self.has_rows {
            found.rows = Some(SetAside::gather(
                &near_one, &weights, design, coding, batch, clusters, workers,
            )?);
        }
        let without = |suspects: &Suspects, workers: &Workers| {
            let mut others = zeros(weights.len())?;
            others.copy_from_slice(&weights);
            for (way, keys) in keys.iter().enumerate() {
                let mut is_out = vec![false; keys.names.len()];
                let own = suspects.iter().filter(|own| own.0 == way);
                own.filter_map(|(_, name)| keys.names.get_index_of(name))
                    .for_each(|key| is_out[key] = true);
                for (weight, key) in others.iter_mut().zip(keys.read(0..weights.len())?) {
                    *weight = if is_out.get(key as usize) == Some(&true) { 0.0 } else { *weight };
                }
            }
            state_with(&others, design, coding, &batch.y, workers)
        };
        workers.fold_long(self.left_out.iter(), without, |state| found.states.push(state))?;
        Ok(found)
    }

    /// Returns more clusters to leave out.
    pub fn judge(
        &self,
        found: Audited,
        meat: &mut Meat,
        Inference { covariance, settings, .. }: &Inference,
        workers: &Workers,
    ) -> Result<Vec<Suspects>> {
        let mut suspects = Vec::new();
        let mut far_clusters = Vec::new();
        let take = |verdict: LeftOut, without: &Covariance| {
            match verdict {
                LeftOut::Decisive => meat.hide_unidentified(Cause::Leverage, without, covariance),
                LeftOut::Far(_, row) => {
                    far_clusters.push(row.clusters.clone());
                    if settings.cov == Cov::Hc3 {
                        add_jumps(meat, without, covariance);
                    }
                }
            }
            Ok(())
        };
        found.rows.map_or(Ok(()), |rows| rows.judge(covariance, take, workers))?;
        for (marks, products) in self.marks.iter().zip(&found.marked) {
            let products: Vec<_> =
                products.iter().map(|own| about_the_centre(own, covariance)).collect();
            let with_far_rows = far_clusters.iter().filter_map(|clusters| clusters.get(marks.way));
            let doubtful =
                marks.hide_confined(&products, with_far_rows, meat, covariance, workers)?;
            suspects.extend(doubtful.into_iter().map(|name| vec![(marks.way, name)]));
        }
        let refit = |(left_out, state): (_, Option<State>), workers: &Workers| {
            Ok((left_out, state.map(|state| covariance.refit(state, workers)).transpose()?))
        };
        let states = self.left_out.iter().map(Vec::as_slice).zip(found.states);
        workers.fold_long(states, refit, |(left_out, without)| match (left_out, without) {
            ([_], Some(fit)) => meat.hide_unidentified(Cause::Cluster, &fit, covariance),
            (_, Some(fit)) if fit.inverse.rank() >= covariance.inverse.rank() => {}
            (all, _) if all.len() > 1 => suspects.extend(split(all, 2)),
            _ => {}
        })?;
        Ok(suspects)
    }
}

/// HC3 is the jackknife, so a row's term is the move that leaving it out makes.
fn add_jumps(meat: &mut Meat, without: &Covariance, whole: &Covariance) {
    for (target, jumps) in meat.jumps.iter_mut().enumerate() {
        let sigma = whole.sigma(target);
        if sigma > 0.0 {
            let mut line = whole.line(target);
            let other = without.line(target);
            line.coef.subtract(&other.coef);
            line.intercept -= other.intercept;
            jumps.push(
                whole.entries_of(&line).into_iter().map(|(j, step)| (j, step / sigma)).collect(),
            );
        }
    }
}

impl Audited {
    pub fn add(&mut self, other: &Self) -> Result<()> {
        if let Some((ours, theirs)) = self.rows.as_mut().zip(other.rows.as_ref()) {
            ours.add(theirs)?;
        }
        self.marked
            .iter_mut()
            .zip(&other.marked)
            .for_each(|(ours, theirs)| add_products(ours, theirs));
        let mut states = self.states.iter_mut().zip(&other.states);
        states.try_for_each(|(ours, theirs)| State::merge_into(ours, theirs.as_ref()))
    }
}
