//! Nothing: this package is only its manifest.
