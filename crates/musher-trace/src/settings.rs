//! The standard `OTEL_*` variables. No error repeats a URL or a header, which may hold a key.

use std::time::Duration;

use musher_protocol::text::headline;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use crate::{otlp::Format, span::Context};

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Also stands in for 0, which asks for no limit.
const MAX_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_ECHOED_CHARS: usize = 40;

/// A variable's name and value.
type Variable = (String, String);

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) format: Format,
    pub(crate) timeout: Duration,
    pub(crate) resource: Vec<(String, String)>,
    pub(crate) parent: Option<Context>,
}

impl Settings {
    pub(crate) fn from_env(get: &dyn Fn(&str) -> Option<String>) -> Result<Option<Self>, String> {
        let get = |name: &str| get(name).map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
        let named = |name: String| get(&name).map(|value| (name, value));
        let otlp = |what: &str| {
            named(format!("OTEL_EXPORTER_OTLP_TRACES_{what}"))
                .or_else(|| named(format!("OTEL_EXPORTER_OTLP_{what}")))
        };
        if get("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let endpoint = otlp("ENDPOINT");
        let is_wanted = get("OTEL_TRACES_EXPORTER").map(|it| names_otlp(&it)).transpose()?;
        let parent = get("TRACEPARENT").as_deref().and_then(parent);
        if !is_wanted.unwrap_or(endpoint.is_some()) || matches!(parent, Some((_, false))) {
            return Ok(None);
        }
        let attributes = named("OTEL_RESOURCE_ATTRIBUTES".into());
        let attributes = attributes.as_ref().map(pairs).transpose()?.unwrap_or_default();
        Ok(Some(Self {
            url: url(endpoint.unwrap_or_else(|| (String::new(), DEFAULT_ENDPOINT.into())))?,
            headers: otlp("HEADERS").as_ref().map(headers).transpose()?.unwrap_or_default(),
            format: otlp("PROTOCOL").map_or(Ok(Format::Protobuf), format)?,
            timeout: otlp("TIMEOUT").map_or(Ok(DEFAULT_TIMEOUT), timeout)?,
            resource: resource(attributes, get("OTEL_SERVICE_NAME")),
            parent: parent.map(|(context, _)| context),
        }))
    }
}

fn names_otlp(exporters: &str) -> Result<bool, String> {
    let has = |wanted| exporters.split(',').any(|it| it.trim().eq_ignore_ascii_case(wanted));
    if has("otlp") || has("none") {
        return Ok(has("otlp"));
    }
    let given = headline(exporters, MAX_ECHOED_CHARS);
    Err(format!("OTEL_TRACES_EXPORTER is `{given}`, which is not supported; use `otlp` or `none`"))
}

/// The endpoint for traces is used as it is; the common one is a base.
fn url((name, value): Variable) -> Result<Url, String> {
    let url = Url::parse(&value).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or(format!("{name} must be a URL such as {DEFAULT_ENDPOINT}"))?;
    if !name.contains("TRACES") {
        url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
    }
    Ok(url)
}

fn format((name, value): Variable) -> Result<Format, String> {
    match value.to_ascii_lowercase().as_str() {
        "http/protobuf" => Ok(Format::Protobuf),
        "http/json" => Ok(Format::Json),
        other => Err(format!(
            "{name} is `{}`, but Musher exports only over HTTP; use `http/protobuf` or \
             `http/json`, and the collector's HTTP port (usually 4318)",
            headline(other, MAX_ECHOED_CHARS)
        )),
    }
}

fn timeout((name, value): Variable) -> Result<Duration, String> {
    match value.parse() {
        Ok(0) => Ok(MAX_TIMEOUT),
        Ok(millis) => Ok(Duration::from_millis(millis).min(MAX_TIMEOUT)),
        Err(_) => Err(format!("{name} must be a whole number of milliseconds, such as 10000")),
    }
}

fn headers(variable: &Variable) -> Result<HeaderMap, String> {
    let header = |(name, value): (String, String)| {
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name).ok()?, value))
    };
    let headers: Option<_> = pairs(variable)?.into_iter().map(header).collect();
    headers.ok_or(format!("{} has a character that an HTTP header cannot hold", variable.0))
}

/// Of two values for one key, the later stays.
fn resource(given: Vec<(String, String)>, service: Option<String>) -> Vec<(String, String)> {
    let own = [("service.name", "musher"), ("service.version", env!("CARGO_PKG_VERSION"))];
    let all = (own.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())))
        .chain(given)
        .chain(service.map(|name| ("service.name".to_owned(), name)));
    std::collections::BTreeMap::from_iter(all).into_iter().collect()
}

fn pairs((name, value): &Variable) -> Result<Vec<(String, String)>, String> {
    let pair = |entry: &str| {
        let (key, value) = entry.split_once('=').filter(|(key, _)| !key.trim().is_empty())?;
        Some((percent_decoded(key.trim()), percent_decoded(value.trim())))
    };
    let pairs: Option<_> = value.split(',').filter(|it| !it.trim().is_empty()).map(pair).collect();
    pairs.ok_or(format!("{name} must be like `key=value,key=value`, with a comma written as %2C"))
}

fn percent_decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into()
}

/// A W3C `traceparent`, and whether its trace is sampled. The standard ignores an invalid one.
fn parent(text: &str) -> Option<(Context, bool)> {
    let mut parts = text.split('-');
    let mut number = |digits: usize| {
        let is_valid =
            |it: &&str| it.len() == digits && it.bytes().all(|it| it.is_ascii_hexdigit());
        u128::from_str_radix(parts.next().filter(is_valid)?, 16).ok()
    };
    let (version, trace_id, span_id, flags) = (number(2)?, number(32)?, number(16)?, number(2)?);
    let context = Context { trace_id, span_id: span_id.try_into().ok()? };
    (version != 0xff && trace_id != 0 && span_id != 0).then_some((context, flags & 1 == 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: (&str, &str) = ("OTEL_EXPORTER_OTLP_ENDPOINT", "https://collector.test/otlp/");
    const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331";

    fn read(variables: &[(&str, &str)]) -> Result<Option<Settings>, String> {
        Settings::from_env(&|name| variables.iter().rfind(|it| it.0 == name).map(|it| it.1.into()))
    }

    #[test]
    fn nothing_is_traced_unless_it_is_asked_for() {
        let (sampled, unsampled) = (format!("{PARENT}-01"), format!("{PARENT}-00"));
        for variables in [
            &[][..],
            &[("OTEL_SERVICE_NAME", "ci"), ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")],
            &[("TRACEPARENT", &*sampled)],
            &[(BASE.0, " ")],
            &[BASE, ("OTEL_SDK_DISABLED", "TRUE")],
            &[BASE, ("OTEL_TRACES_EXPORTER", "none")],
            &[BASE, ("TRACEPARENT", &unsampled)],
        ] {
            assert!(read(variables).unwrap().is_none(), "{variables:?}");
        }
    }

    #[test]
    fn only_the_common_endpoint_gets_a_path_added() {
        let url = |variables| read(variables).unwrap().unwrap().url.to_string();
        assert_eq!(url(&[BASE]), "https://collector.test/otlp/v1/traces");
        let own = [BASE, ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://own.test/in")];
        assert_eq!(url(&own), "http://own.test/in");
        assert_eq!(url(&[("OTEL_TRACES_EXPORTER", "otlp")]), "http://localhost:4318/v1/traces");
    }

    #[test]
    fn headers_are_percent_decoded_and_hidden() {
        let headers = ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization = Basic%20a+b&c==, x=100%,");
        let settings = read(&[BASE, headers]).unwrap().unwrap();
        assert_eq!(settings.headers["authorization"], "Basic a+b&c==");
        assert_eq!(settings.headers["x"], "100%");
        assert!(!format!("{settings:?}").contains("Basic"));
    }

    #[test]
    fn an_error_names_its_variable_and_repeats_no_key() {
        for bad in [
            (BASE.0, "user:hunter2@collector.test:4318"),
            ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "grpc"),
            ("OTEL_EXPORTER_OTLP_HEADERS", "Bearer hunter2"),
            ("OTEL_EXPORTER_OTLP_HEADERS", "key=hunter2%0A"),
            ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s"),
            ("OTEL_RESOURCE_ATTRIBUTES", "=hunter2"),
            ("OTEL_TRACES_EXPORTER", "zipkin"),
        ] {
            let error = read(&[BASE, bad]).unwrap_err();
            assert!(error.starts_with(bad.0) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn an_invalid_parent_is_ignored() {
        let zero = format!("00-{:032}-{:016}-01", 0, 1);
        for bad in ["é", PARENT, &zero, &format!("{PARENT}-+1")] {
            assert_eq!(read(&[BASE, ("TRACEPARENT", bad)]).unwrap().unwrap().parent, None);
        }
    }
}
