//! What a store's error means. `object_store` gives statuses, codes and retries only in words.

use std::error::Error as StdError;
use std::io;

use object_store::Error;

use super::ErrorKind;

/// The first error of type `T` in the chain of causes.
pub fn find<'a, T: StdError + 'static>(error: &'a (dyn StdError + 'static)) -> Option<&'a T> {
    std::iter::successors(Some(error), |&error| error.source())
        .find_map(|error| error.downcast_ref())
}

/// S3's names for trouble that passes, where the status doesn't tell.
const TRANSIENT_CODES: [&str; 5] =
    ["InternalError", "OperationAborted", "RequestTimeout", "ServiceUnavailable", "SlowDown"];

/// The status that a service answered with.
pub fn http_status(error: &Error) -> Option<u16> {
    error.to_string().split_once("status code: ")?.1.get(..3)?.parse().ok()
}

/// The code for one object of a batch delete: a name on S3, and a status on Azure.
pub fn delete_code(error: &Error) -> Option<String> {
    Some(error.to_string().rsplit_once("(code: ")?.1.strip_suffix(')')?.to_owned())
}

/// Whether the client sent the request more than once.
pub fn was_retried(error: &Error) -> bool {
    error.to_string().contains(" retries")
}

/// A wrong request, or a store that is full or lacks a feature, won't mend by waiting.
/// Proxies have statuses of their own, such as 499 and 520 to 530.
pub fn is_transient(status: u16) -> bool {
    matches!(status, 408 | 409 | 425 | 429 | 499 | 500 | 502..=504 | 509 | 512..)
}

fn is_lasting_io(error: &Error) -> bool {
    use io::ErrorKind as Io;
    find::<io::Error>(error).is_some_and(|error| {
        matches!(
            error.kind(),
            Io::PermissionDenied
                | Io::StorageFull
                | Io::QuotaExceeded
                | Io::FileTooLarge
                | Io::ReadOnlyFilesystem
                | Io::NotADirectory
                | Io::IsADirectory
                | Io::InvalidFilename
                | Io::InvalidInput
                | Io::Unsupported
        )
    })
}

pub fn store_kind(error: &Error) -> ErrorKind {
    let words = error.to_string();
    let may_pass = match (http_status(error), delete_code(error)) {
        (Some(status), _) => is_transient(status) || words.contains("<Code>RequestTimeout<"),
        (_, Some(code)) => code.parse().map_or(TRANSIENT_CODES.contains(&&*code), is_transient),
        _ => !words.contains("builder error") && !words.contains("redirect without LOCATION"),
    };
    match error {
        Error::Generic { .. } if may_pass && !is_lasting_io(error) => ErrorKind::Unavailable,
        _ => ErrorKind::Other,
    }
}

/// Whether the error proves that a write took no effect and never will. That is not the opposite
/// of being worth a retry: an answer that isn't listed here may come from a proxy that has
/// already passed the request on.
pub fn proves_not_applied(error: &Error) -> bool {
    let is_refusal = match (error, http_status(error)) {
        (_, Some(status)) => matches!(status, 400..=407 | 410 | 411 | 413..=415 | 431),
        // A socket can fail with any of a disk's errors, after it has sent the request.
        (Error::Generic { .. }, _) => {
            is_lasting_io(error) && !error.to_string().contains("HTTP error")
        }
        _ => matches!(
            error,
            Error::PermissionDenied { .. }
                | Error::Unauthenticated { .. }
                | Error::NotFound { .. }
                | Error::NotImplemented { .. }
                | Error::NotSupported { .. }
        ),
    };
    is_refusal && !was_retried(error)
}
