//! The passes over the rows that robust errors take. Their sums add up, so any source can run them.
//!
//! The first sums the scores. An audit follows only if those leave a doubt: whether some row or
//! cluster decides a coefficient by itself.

use serde::{Deserialize, Serialize};

use super::clusters::{ClusterSums, Clusterings};
use super::confined::{self, Marks};
use super::covariance::Covariance;
use super::design::Design;
use super::errors::Inference;
use super::leave_out::{LeftOut, SetAside, state_with};
use super::level_products::LevelRuns;
use super::meat::{Cause, LevelMeat, Meat};
use super::products::{OwnProducts, add_products, moved};
use super::scores::{Chunk, Scores};
use super::serial::Serial;
use super::tally::Tally;
use crate::error::{Error, Result, zeros};
use crate::kernels::{Triangle, TwoWord, Workers};
use crate::settings::{Cov, Unseen};
use crate::state::State;
use crate::table::{Batch, KeyReader, Name, Rows};

const WHAT: &str = "cov";
/// One audit gathers so many states without some clusters.
const MOST_LEFT_OUT: usize = 16;

/// Other machines need only what it asks of the rows.
#[derive(Default, Serialize, Deserialize)]
pub struct ErrorPass {
    audit: Option<Audit>,
    #[serde(skip)]
    meat: Option<Meat>,
    #[serde(skip)]
    waiting: Vec<Suspects>,
}

#[derive(Default, Serialize, Deserialize)]
struct Audit {
    /// Whether to set aside the rows of leverage near 1.
    has_rows: bool,
    marks: Vec<Marks>,
    /// Each costs a state without its clusters.
    left_out: Vec<Suspects>,
}

/// Each is a way and one of its clusters. They are left out together, and singly only if that loses a column.
type Suspects = Vec<(usize, Name)>;

pub enum Next {
    Pass(ErrorPass),
    Done(Meat),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ErrorSums {
    tally: Tally,
    sums: PassSums,
}

#[derive(Clone, Serialize, Deserialize)]
enum PassSums {
    Own(OwnProducts),
    Serial(Serial),
    Clustered(Box<Clusterings>),
    Audited(Box<Audited>),
}

/// What an `Audit` asked for, part by part.
#[derive(Clone, Serialize, Deserialize)]
struct Audited {
    rows: Option<SetAside>,
    marked: Vec<Vec<Triangle>>,
    states: Vec<Option<State>>,
}

fn other_rows(difference: &str) -> Error {
    let reason = format!(
        "X gave other rows when it was read again for the errors ({difference}); make it \
         repeatable, or collect it first"
    );
    Error::unavailable(WHAT, reason)
}

fn about_the_centre(products: &Triangle, covariance: &Covariance) -> Triangle {
    moved(products, &covariance.means, &covariance.gram().centre)
}

impl ErrorPass {
    /// The sums over a batch, which `is_whole` if it is the one that the fit read.
    pub fn over(
        &self,
        batch: &Batch,
        is_whole: bool,
        inference: &Inference,
        workers: &Workers,
    ) -> Result<ErrorSums> {
        let Inference { covariance, coding, settings, .. } = inference;
        let lags = settings.lags_for(covariance.state().numbers.rows)?;
        let is_jackknife = settings.cov == Cov::Hc3;
        if is_jackknife {
            covariance.require_leverage("cov=\"HC3\"", workers)?;
        }
        let design = &Design::new(covariance, coding, &batch.x, Unseen::Nan)?;
        let rows = &Rows::new(batch, settings.missing, workers)?.with_x(Some(design.x()));
        let scores = Scores::new(design, rows, is_jackknife, is_whole)?;
        let sums = match (&self.audit, settings.cov) {
            (Some(audit), _) => {
                PassSums::Audited(Box::new(audit.over(&scores, batch, inference, workers)?))
            }
            (None, Cov::Cluster) => {
                PassSums::Clustered(Box::new(Clusterings::of(&scores, &batch.groups, workers)?))
            }
            (None, Cov::Hac) => PassSums::Serial(Serial::of(&scores, lags, workers)?),
            (None, _) => {
                PassSums::Own(scores.own_products(scores.targets(), true, |_| (), workers)?)
            }
        };
        let tally = scores.into_tally();
        if !tally.sums.iter().all(|sum| sum.is_finite()) {
            return Err(other_rows("some have levels that the fit never saw"));
        }
        Ok(ErrorSums { tally, sums })
    }

    /// Takes the sums over all the rows.
    pub fn finish(
        mut self,
        all: ErrorSums,
        inference: &Inference,
        workers: &Workers,
    ) -> Result<Next> {
        let covariance = inference.covariance;
        let ErrorSums { tally, sums } = all;
        tally.difference(covariance).map_or(Ok(()), |difference| Err(other_rows(&difference)))?;
        let mut next = Audit::default();
        let meat = match (self.audit.zip(self.meat), sums) {
            (Some((audit, mut meat)), PassSums::Audited(found)) => {
                self.waiting.extend(audit.judge(*found, &mut meat, inference, workers)?);
                meat
            }
            (None, sums) => {
                let (mut meat, clusterings) = meat_of(sums, covariance)?;
                meat.hide_levels(Cause::Leverage, tally.singletons.iter().copied(), covariance);
                next.has_rows = tally.near_one > 0 && covariance.df_resid > 0;
                if let Some(clusterings) = clusterings {
                    let all =
                        add_clusters(*clusterings, &mut meat, &mut next, covariance, workers)?;
                    self.waiting.extend((!all.is_empty()).then_some(all));
                }
                meat
            }
            _ => return Err(mixed_sums()),
        };
        next.left_out = self.waiting.split_off(self.waiting.len().saturating_sub(MOST_LEFT_OUT));
        if !next.has_rows && next.marks.is_empty() && next.left_out.is_empty() {
            return Ok(Next::Done(meat));
        }
        Ok(Next::Pass(Self { audit: Some(next), meat: Some(meat), waiting: self.waiting }))
    }
}

fn mixed_sums() -> Error {
    Error::Mismatch("these sums are for different passes".into())
}

/// Clusters' sums come back, to be added.
fn meat_of(sums: PassSums, covariance: &Covariance) -> Result<(Meat, Option<Box<Clusterings>>)> {
    let size = 1 + covariance.gram().size();
    let mut clusterings = None;
    let (mut products, levels) = match sums {
        PassSums::Own(OwnProducts { kept, levels }) => (kept, levels),
        PassSums::Serial(Serial { products, levels, .. }) => (products, levels),
        PassSums::Clustered(own) => {
            clusterings = Some(own);
            let targets = covariance.state().targets();
            crate::error::require_memory(targets * (64 + size_of::<TwoWord>() * size * size))?;
            (vec![Triangle::zeros(size, size); targets], Vec::new())
        }
        PassSums::Audited(_) => return Err(mixed_sums()),
    };
    for products in &mut products {
        *products = about_the_centre(products, covariance);
    }
    let eliminated = covariance.roles().eliminated.clone();
    let mut meat = Meat::new(eliminated, products, covariance.parameters());
    meat.levels = (!levels.is_empty()).then(|| products_of(levels).into());
    Ok((meat, clusterings))
}

fn products_of(runs: Vec<LevelRuns>) -> Vec<super::level_products::LevelProducts> {
    runs.into_iter().map(|run| run.products).collect()
}

/// Completes the meat of clustered errors. Returns the clusters to leave out.
fn add_clusters(
    mut clusterings: Clusterings,
    meat: &mut Meat,
    audit: &mut Audit,
    covariance: &Covariance,
    workers: &Workers,
) -> Result<Suspects> {
    clusterings.sums.nesting.settle()?;
    let Clusterings { ways, lone_cells, sums, .. } = clusterings;
    let ClusterSums { totals, of_cells, shares, nesting } = sums;
    meat.clusters = nesting.ways.iter().map(super::nesting::Membership::clusters).collect();
    meat.singletons = nesting.singletons;
    meat.parameters = nesting.parameters(covariance, workers)?;
    let has_noise = |&target: &usize| covariance.sigma(target) > 0.0;
    let noisy = (0..meat.products.len()).filter(has_noise).min_by_key(|&t| covariance.is_exact(t));
    let noisy = noisy.filter(|_| meat.clusters.iter().all(|&count| count > 1));
    for membership in &nesting.ways {
        meat.hide_levels(Cause::Cluster, membership.confined_levels(), covariance);
    }
    let mut suspects = Vec::new();
    for (index, (way, membership)) in ways.iter().zip(&nesting.ways).enumerate() {
        let has_effects =
            covariance.state().levels.categories.iter().any(|own| membership.nests(own));
        meat.without_effects.extend(way.name.clone().filter(|_| !has_effects));
        for target in 0..meat.products.len() {
            let products = totals[index].products(target, covariance, workers)?;
            let products = about_the_centre(&products, covariance);
            meat.products[target].add(&products);
            if Some(target) != noisy {
                continue;
            }
            if confined::may_have_more(&products, membership, covariance, workers)? {
                audit.marks.push(Marks::new(index, &way.clusters));
            }
            let own = shares.suspects(index, membership, meat, covariance);
            suspects.extend(own.into_iter().map(|cluster| (index, way.clusters[cluster].clone())));
        }
    }
    for (target, products) in meat.products.iter_mut().enumerate().filter(|_| ways.len() > 1) {
        let mut shared = of_cells.products(target, covariance, workers)?;
        lone_cells.as_ref().inspect(|lone| shared.add(&lone.kept[target]));
        products.subtract(&about_the_centre(&shared, covariance));
    }
    if covariance.has_listed_levels() {
        let totals = totals.into_iter().map(|own| (1.0, own));
        let lone = lone_cells.map(|lone| products_of(lone.levels)).unwrap_or_default();
        meat.levels = Some(LevelMeat::of_totals(totals.chain([(-1.0, of_cells)]).collect(), lone));
    }
    Ok(suspects)
}

impl Audit {
    fn over(
        &self,
        scores: &Scores,
        batch: &Batch,
        Inference { coding, .. }: &Inference,
        workers: &Workers,
    ) -> Result<Audited> {
        let design = scores.design;
        let keys = batch.groups.iter().map(KeyReader::new).collect::<Result<Vec<_>>>()?;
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
            found.rows =
                Some(SetAside::gather(&near_one, &weights, design, coding, batch, workers)?);
        }
        for suspects in &self.left_out {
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
            found.states.push(state_with(&others, design, coding, &batch.y, workers)?);
        }
        Ok(found)
    }

    /// Returns more clusters to leave out.
    fn judge(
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
        for (left_out, state) in self.left_out.iter().zip(found.states) {
            let without = state.map(|state| covariance.refit(state, workers)).transpose()?;
            match (&left_out[..], without) {
                ([_], Some(fit)) => meat.hide_unidentified(Cause::Cluster, &fit, covariance),
                (_, Some(fit)) if fit.inverse.rank() >= covariance.inverse.rank() => {}
                (all, _) => suspects
                    .extend(all.iter().filter(|_| all.len() > 1).map(|own| vec![own.clone()])),
            }
        }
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
            line.coef.add_scaled(-TwoWord::ONE, &other.coef);
            line.intercept -= other.intercept;
            jumps.push(
                whole.entries_of(&line).into_iter().map(|(j, step)| (j, step / sigma)).collect(),
            );
        }
    }
}

impl ErrorSums {
    /// Adds the rows that come next.
    pub fn add(&mut self, next: &Self, workers: &Workers) -> Result<()> {
        self.tally.add(&next.tally);
        match (&mut self.sums, &next.sums) {
            (PassSums::Own(ours), PassSums::Own(theirs)) => ours.add(theirs),
            (PassSums::Serial(ours), PassSums::Serial(theirs)) => ours.add(theirs, workers)?,
            (PassSums::Clustered(ours), PassSums::Clustered(theirs)) => ours.add(theirs)?,
            (PassSums::Audited(ours), PassSums::Audited(theirs)) => ours.add(theirs)?,
            _ => return Err(mixed_sums()),
        }
        Ok(())
    }
}

impl Audited {
    fn add(&mut self, other: &Self) -> Result<()> {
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
