//! Reading requests and their XML.

use object_store::client::HttpRequest;

pub fn has_parameter(request: &HttpRequest, parameter: &str) -> bool {
    request.uri().query().is_some_and(|query| query.split('&').any(|given| given == parameter))
}

/// The text of the first element of this name, if it is there and well formed.
pub fn text_of(xml: &str, name: &str) -> Option<String> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    Some(quick_xml::escape::unescape(rest.split('<').next()?).ok()?.into_owned())
}
