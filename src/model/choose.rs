//! A fit whose alpha is chosen by cross-validation.

use std::sync::Arc;

use super::folds::{self, Dealer, Folds, merged};
use super::trials::{Sample, Trials};
use super::{Learned, Model, Observer, Path, Schema, problem};
use crate::data::{Batch, Rows, Split};
use crate::error::{Error, Result};
use crate::kernels::Workers;
use crate::moments::MOST_FEATURES;
use crate::objective::RowWeights;
use crate::settings::{Settings, Solver};

impl Model {
    pub(super) fn fit_by_folds(&self, batch: &Batch, observer: &dyn Observer) -> Result<Self> {
        let (settings, workers) = (&self.settings, self.workers(observer)?);
        let (rows, mut folds) = (
            &Rows::new(batch, settings.missing, &workers)?,
            Folds { parts: Vec::new(), dealer: Dealer::new(settings, batch) },
        );
        let schema = &problem::whole_schema(settings, batch, rows, &workers)?;
        let partition = match settings.cv {
            Some(count) if count > rows.len() => {
                return Err(Error::setting(
                    "cv",
                    count,
                    format!("at most the number of rows ({})", rows.len()),
                ));
            }
            Some(_) => Some(folds::deal(settings, (batch, rows), 0, &mut folds.dealer, &workers)?),
            None if batch.splits.is_empty() => {
                return Err(Error::unavailable("cross-validation", "cv gave no splits"));
            }
            None => folds::partition_of(&batch.splits, rows.len())?,
        };
        folds.check_groups(settings)?;
        let path = if schema.state_width() > MOST_FEATURES {
            let dealt =
                partition.map(|parts| parts.parts().map(Split::holding_out).collect::<Vec<_>>());
            let design = schema.coding(settings).encode_own(&batch.x)?;
            let rows = &rows.with_x(design.as_ref());
            let (splits, whole) =
                (dealt.as_ref().unwrap_or(&batch.splits), &RowWeights::new(rows, &workers)?);
            Path::find(
                &Trials { settings, schema, sample: Sample::Wide { splits, rows, whole } },
                &workers,
            )?
        } else if let Some(partition) = partition {
            folds.parts = Folds::gather(settings, rows, &partition, schema, &workers)?;
            if folds.parts.iter().all(Option::is_none) {
                return Err(batch.emptiness());
            }
            let model = self.having_folds(schema.clone(), folds);
            if settings.solver != Solver::Sgd {
                model.answer(observer)?;
                return Ok(model);
            }
            model.path_of_folds(schema, &workers)?
        } else {
            let (whole, ..) = &problem::gather(settings, rows, schema, &workers)?
                .ok_or_else(|| batch.emptiness())?;
            Path::find(
                &Trials {
                    settings,
                    schema,
                    sample: Sample::Splits { splits: &batch.splits, rows, whole },
                },
                &workers,
            )?
        };
        let mut model = Self::new(settings.at(path.alpha()))?.fit_at_alpha(batch, observer)?;
        if let Some(fit) =
            model.learned.as_mut().and_then(Arc::get_mut).and_then(|learned| learned.fit.get_mut())
        {
            fit.path = Some(path);
        }
        Ok(Self { settings: settings.clone(), ..model })
    }

    /// Some row must count.
    pub(super) fn having_folds(&self, schema: Schema, folds: Folds) -> Self {
        let whole = Arc::new(merged(folds.parts.iter()).expect("some row counts"));
        self.having(Learned { folds: Some(Arc::new(folds)), ..Learned::unsolved(schema, whole) })
    }

    /// The path from the folds' moments.
    pub(super) fn path_of_folds(&self, schema: &Schema, workers: &Workers) -> Result<Path> {
        let (parts, whole) =
            (&self.folds(&self.settings)?.parts, self.state("the answer")?.moments(workers)?);
        let trials =
            Trials { settings: &self.settings, schema, sample: Sample::Parts { parts, whole } };
        Path::find(&trials, workers)
    }

    /// The folds of the rows so far, if they suit these settings.
    pub(super) fn folds(&self, settings: &Settings) -> Result<&Arc<Folds>> {
        let suits =
            |folds: &&Arc<Folds>| settings.cv.is_none_or(|count| count == folds.parts.len());
        self.learned()?.folds.as_ref().filter(suits).ok_or_else(|| {
            let reason = "the earlier rows were not dealt into as many folds as cv now asks for; \
                          start again with fit or a new model, or give alpha a number";
            Error::unavailable("cross-validation", reason)
        })
    }

    /// The settings of the answer itself: with any chosen alpha as a number.
    pub(super) fn settled(&self, observer: &dyn Observer) -> Result<Settings> {
        let path = self.answer(observer)?.path.as_ref();
        Ok(path.map_or_else(|| self.settings.clone(), |path| self.settings.at(path.alpha())))
    }
}
