//! Chooses alpha by cross-validation, along a grid that grows if the best lies at its edge.

use ndarray::{Array1, Array2, Array3, Axis};

use super::segment::{FoldPath, GridPoint, Segment, trace};
use super::trials::Trials;
use crate::descent::AlphaRange;
use crate::error::Result;
use crate::kernels::Workers;
use crate::settings::Choice;

/// As many values as scikit-learn's paths have.
const GRID: i32 = 100;
/// The grid grows by this many values, up to this many times.
const GROWTH: i32 = 33;
const MOST_GROWTHS: usize = 24;
/// It stops growing once its last step changes the error by less than this share.
const FLAT: f64 = 1e-7;

#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    /// Falling.
    pub alphas: Array1<f64>,
    /// On all the rows, for each alpha and each target.
    pub coef: Array3<f64>,
    pub intercept: Array2<f64>,
    /// For each alpha and each fold, averaged over the targets.
    pub mse: Array2<f64>,
    /// Of each coefficient's column. A file before version 3 has none, unless it has a state.
    pub spreads: Option<Array1<f64>>,
    /// The place of the chosen alpha.
    pub best: usize,
    /// How many alphas have a fit that stopped short of its optimum.
    pub unconverged: usize,
}

fn mean(point: &GridPoint) -> f64 {
    point.errors.iter().sum::<f64>() / point.errors.len() as f64
}

fn standard_error(point: &GridPoint) -> f64 {
    let errors = ndarray::aview1(&point.errors);
    if errors.len() > 1 { errors.std(1.0) / (errors.len() as f64).sqrt() } else { 0.0 }
}

/// The first of the lowest errors.
fn lowest(points: &[GridPoint]) -> usize {
    (0..points.len()).min_by(|&a, &b| mean(&points[a]).total_cmp(&mean(&points[b]))).unwrap_or(0)
}

impl Path {
    pub(crate) fn find(trials: &Trials, workers: &Workers) -> Result<Self> {
        let settings = trials.settings;
        let AlphaRange { top, bottom, opening } = trials.with_context(None, workers, |cx| {
            trials.solver(None, cx)?.alpha_range(trials.is_short(), cx)
        })?;
        let ratio = (bottom.ln() - top.ln()) / f64::from(GRID - 1);
        let grid = |places: std::ops::Range<i32>| -> Vec<f64> {
            places.map(|place| top * (ratio * f64::from(place)).exp()).collect()
        };
        let targets = trials.targets();
        let width = trials.width();
        let mut places = 0..GRID;
        let mut paths = FoldPath::all(trials)?;
        let mut all = trace(trials, &grid(places.clone()), &mut paths, workers)?;
        for _ in 0..MOST_GROWTHS {
            let points = &all.points;
            let best = lowest(points);
            let last = points.len() - 1;
            let falls = |from: usize| mean(&points[best]) < (1.0 - FLAT) * mean(&points[from]);
            let below = grid(places.end..places.end + GROWTH);
            let above = grid(places.start - GROWTH..places.start);
            let has_more = (best == last && falls(last - 1)) || points[last].alpha > opening;
            if has_more && below.iter().all(|alpha| alpha.is_normal()) {
                places.end += GROWTH;
                all.extend(trace(trials, &below, &mut paths, workers)?)?;
            } else if best == 0 && falls(1) && settings.l1_ratio == 0.0 && above[0].is_normal() {
                places.start -= GROWTH;
                paths.iter_mut().for_each(FoldPath::restart);
                let lower =
                    std::mem::replace(&mut all, trace(trials, &above, &mut paths, workers)?);
                all.extend(lower)?;
            } else {
                break;
            }
        }
        // A look further down that found nothing better is left out.
        let first_grid = places.clone().take_while(|&place| place < GRID).count();
        if lowest(&all.points) + 1 < first_grid {
            all.truncate(first_grid);
        }
        let Segment { points, coef, intercepts } = all;
        let whole = "a segment has a fit for each alpha and each target";
        let least = &points[lowest(&points)];
        let allowed = mean(least)
            + f64::from(settings.choice == Some(Choice::WithinOneError)) * standard_error(least);
        Ok(Self {
            alphas: points.iter().map(|point| point.alpha).collect(),
            coef: Array3::from_shape_vec((points.len(), targets, width), coef).expect(whole),
            intercept: Array2::from_shape_vec((points.len(), targets), intercepts).expect(whole),
            mse: Array2::from_shape_fn((points.len(), trials.folds()), |(i, fold)| {
                points[i].errors[fold]
            }),
            spreads: Some(trials.spreads(workers)?),
            best: points.iter().position(|point| mean(point) <= allowed).unwrap_or(0),
            unconverged: points.iter().filter(|point| !point.has_arrived).count(),
        })
    }

    pub fn alpha(&self) -> f64 {
        self.alphas[self.best]
    }

    pub fn folds(&self) -> usize {
        self.mse.len_of(Axis(1))
    }
}
