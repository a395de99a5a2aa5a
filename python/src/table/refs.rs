//! Tags and branches.

use pyo3::prelude::*;

use super::Table;
use crate::display::Listing;
use crate::point::At;
use crate::records::{Object, Record};

#[pymethods]
impl Table {
    /// The tags by name, as dicts.
    fn tags<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.run(py, None, async move |table| table.tags().await.map(Listing))
    }

    /// Gives a point, or the newest, a fixed name. That keeps its files from being reclaimed.
    #[pyo3(signature = (name, point=None, *, message=None))]
    fn create_tag<'py>(
        &self,
        py: Python<'py>,
        name: String,
        point: Option<At>,
        message: Option<String>,
    ) -> Object<'py> {
        let point = point.unwrap_or_default().0;
        self.run(py, message, async move |table| table.create_tag(&name, point).await)
    }

    /// Takes a tag away. Its name can never stand for another snapshot.
    #[pyo3(signature = (name, *, message=None))]
    fn delete_tag<'py>(
        &self,
        py: Python<'py>,
        name: String,
        message: Option<String>,
    ) -> Object<'py> {
        self.run(py, message, async move |table| table.delete_tag(&name).await)
    }

    /// The branches by name, as dicts.
    fn branches<'py>(&self, py: Python<'py>) -> Object<'py> {
        Listing(self.0.branches()).record(py)
    }

    /// Starts a branch at a point, or at the newest. Write to it through `on_branch`.
    #[pyo3(signature = (name, point=None, *, message=None))]
    fn create_branch<'py>(
        &self,
        py: Python<'py>,
        name: String,
        point: Option<At>,
        message: Option<String>,
    ) -> Object<'py> {
        let point = point.unwrap_or_default().0;
        self.run(py, message, async move |table| table.create_branch(&name, point).await)
    }

    /// Ends a branch. Its snapshots can be read by id until they expire.
    #[pyo3(signature = (name, *, message=None))]
    fn delete_branch<'py>(
        &self,
        py: Python<'py>,
        name: String,
        message: Option<String>,
    ) -> Object<'py> {
        self.run(py, message, async move |table| table.delete_branch(&name).await)
    }

    /// A handle that writes to this branch, and whose newest state is its head.
    fn on_branch(&self, name: &str) -> Self {
        Self(self.0.on_branch(name))
    }

    /// Moves `main` forward to a branch's head. It is a conflict if `main` has moved since.
    #[pyo3(signature = (branch, *, message=None))]
    fn publish<'py>(
        &self,
        py: Python<'py>,
        branch: String,
        message: Option<String>,
    ) -> Object<'py> {
        self.run(py, message, async move |table| table.publish(&branch).await)
    }
}
