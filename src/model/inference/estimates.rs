//! The summary of a fit that has no classical errors.

use ndarray::Array1;

use super::Summary;
use crate::error::Result;
use crate::model::{Model, Observer};

impl Model {
    pub(super) fn estimates(
        &self,
        target: usize,
        reason: &str,
        observer: &dyn Observer,
    ) -> Result<Summary> {
        let (fit, schema, is_centred) =
            (self.answer(observer)?, &self.learned()?.schema, self.settings.fit_intercept);
        let coef = fit.coef.row(target);
        let names: Vec<_> =
            is_centred.then(|| "intercept".into()).into_iter().chain(self.coef_names()).collect();
        let unknown = Array1::from_elem(names.len(), f64::NAN);
        let notes = [
            Some(format!("There are no errors or p-values: {reason}.")),
            fit.path.as_ref().map(|path| {
                format!("alpha is {:?}, chosen on {} folds.", path.alpha(), path.folds())
            }),
            (!fit.converged).then(|| format!("The descent stopped {}.", fit.describe_distance())),
            (!is_centred).then(|| "R-squared is uncentred: there is no intercept.".into()),
        ];
        Ok(Summary {
            target: schema.target_names().swap_remove(target),
            names,
            coef: is_centred
                .then(|| fit.intercept[target])
                .into_iter()
                .chain(coef.iter().copied())
                .collect(),
            std_err: unknown.clone(),
            t: unknown.clone(),
            p: unknown.clone(),
            vif: unknown,
            sigma: f64::NAN,
            n_samples: self.rows_seen(),
            n_nonzero: coef.iter().filter(|&&coef| coef != 0.0).count(),
            df_model: 0,
            df_resid: 0,
            r2: fit.r2.get(target).copied().flatten().unwrap_or(f64::NAN),
            r2_adj: f64::NAN,
            f: f64::NAN,
            f_p: f64::NAN,
            log_likelihood: f64::NAN,
            aic: f64::NAN,
            bic: f64::NAN,
            df_inference: 0,
            convention: String::new(),
            n_clusters: Vec::new(),
            n_dropped: self.rows_dropped(),
            folded: schema.folded(&schema.coding(&self.settings), is_centred),
            baselines: schema.coding(&self.settings).baselines(),
            notes: notes.into_iter().flatten().chain(schema.unit_notes()).collect(),
        })
    }
}
