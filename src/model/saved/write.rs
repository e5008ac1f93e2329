//! A model as bytes.

use std::sync::Arc;

use super::header::{self, Header};
use super::{CHECKSUM, MAGIC, PREFIX, VERSION, errors, levels};
use crate::error::{NAME_BYTES, Result, require_memory};
use crate::model::{Model, Observer, Schema};
use crate::moments::{Moments, State};

impl Model {
    pub fn to_bytes(&self, attachment: &str, observer: &dyn Observer) -> Result<Vec<u8>> {
        let (state, workers) = (
            self.learned.as_ref().and_then(|learned| learned.state.as_ref()),
            self.workers(observer)?,
        );
        let by_level = if let Some(State::Levels(levels)) = state { Some(levels) } else { None };
        let (state, fit) =
            (state.map(|state| state.moments(&workers)).transpose()?, self.ready_answer());
        let dealt = self.learned.as_ref().and_then(|learned| learned.folds.as_ref());
        let folds = dealt.map_or(&[][..], |folds| &folds.parts);
        let path = fit.and_then(|fit| fit.path.as_ref());
        let meat = self.learned.as_ref().and_then(|learned| learned.meat.get());
        require_memory(self.schema().map_or(0, header_bytes) + 4 * attachment.len())?;
        let header = serde_json::json!(Header {
            attachment: attachment.into(),
            settings: (&self.settings).into(),
            schema: self.schema().cloned().map(Into::into),
            rows: self.rows_seen(),
            state: state.map(|state| describe(state)),
            folds: folds
                .iter()
                .map(|part| part.as_ref().map(|part| (part.rows, describe(part))))
                .collect(),
            deal: dealt
                .map_or((0, false), |folds| (folds.dealer.seed, folds.dealer.groups.is_some())),
            census: self.census.clone().map(Into::into),
            meat: meat.map(Into::into),
            links: by_level.map(|state| state.links.len()),
            fit: fit.map(|fit| header::Fit {
                spare_levels: fit.spare_levels,
                stop_reason: fit.stop_reason.into(),
                converged: fit.converged,
                distance: fit.distance,
                tol: fit.tol,
                fell_short: fit.fell_short,
                rank: fit.rank,
                unidentified: fit.unidentified.clone(),
                scales: fit.scales.iter().flatten().copied().collect(),
                leaks: fit.leaks.clone(),
                anchored: fit.anchor.is_some(),
                r2: fit.r2.clone(),
                path: path.map(|path| header::Path {
                    alphas: path.alphas.len(),
                    folds: path.folds(),
                    best: path.best,
                    unconverged: path.unconverged,
                    has_spreads: path.spreads.is_some(),
                }),
            }),
            losses: fit.map_or(0, |fit| fit.losses.len()),
        });
        let header = header.to_string();

        let path = path.into_iter().flat_map(|p| {
            p.alphas
                .iter()
                .chain(&p.coef)
                .chain(&p.intercept)
                .chain(&p.mse)
                .chain(p.spreads.iter().flatten())
        });
        let sums = state
            .map(Arc::as_ref)
            .into_iter()
            .chain(folds.iter().flatten())
            .flat_map(|s| [&s.weight].into_iter().chain(&s.means).chain(&s.products.values));
        let answer = fit
            .into_iter()
            .flat_map(|fit| fit.coef.iter().chain(&fit.intercept).chain(&fit.losses));
        let anchor = fit.and_then(|fit| fit.anchor.as_ref()).into_iter();
        let anchor = anchor.flat_map(|anchor| anchor.origin.iter().chain(&anchor.level));
        let means = fit.and_then(|fit| fit.means.as_ref()).into_iter().flatten();
        let floats = sums
            .flat_map(|sum| [&sum.hi, &sum.lo])
            .chain(answer)
            .chain(anchor)
            .chain(means)
            .chain(path)
            .copied()
            .chain(by_level.into_iter().flat_map(|state| levels::floats(state)))
            .chain(meat.into_iter().flat_map(errors::floats));
        let length = PREFIX + header.len() + 8 * floats.clone().count() + CHECKSUM;

        // The caller will copy them.
        require_memory(2 * length)?;
        let mut bytes = Vec::with_capacity(length);
        bytes.extend(MAGIC);
        bytes.extend(VERSION.to_le_bytes());
        bytes.extend((length as u64).to_le_bytes());
        bytes.extend((header.len() as u64).to_le_bytes());
        bytes.extend(header.as_bytes());
        floats.for_each(|value| bytes.extend(value.to_le_bytes()));
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Ok(bytes)
    }
}

/// A bound on the memory to write the names.
fn header_bytes(schema: &Schema) -> usize {
    let labels =
        [&schema.features, &schema.targets].map(|own| own.labels.as_ref().map_or(0, Vec::len));
    let levels = schema.categories().flat_map(|(_, levels)| levels.names());
    let of_levels: usize = levels.map(|name| NAME_BYTES + 4 * name.len()).sum();
    2 * of_levels + NAME_BYTES * labels.iter().sum::<usize>()
}

fn describe(state: &Moments) -> header::State {
    let Moments { weighted, weight_exponent, heaviest, .. } = *state;
    header::State {
        weighted,
        weight_exponent,
        heaviest,
        epsilons: state.epsilons.to_vec(),
        nonzero: state.nonzero.to_vec(),
    }
}
