//! One provider: its table laid over its preset.

use musher_protocol::{
    Access, Api, Dialect, KeySource, OAuthSettings, Platform, Secret, limits::OLLAMA_WINDOW,
};
use url::{Host, Url};

use crate::{
    Env, Settings,
    catalogue::{Listed, maker_of},
    keys::{OAuthTable, ProviderTable},
    presets::Preset,
    shape::is_url,
};

/// The context window of a ChatGPT plan's models, which is less than the API's.
const CHATGPT_WINDOW: u64 = 272_000;

impl OAuthTable {
    pub(crate) fn settings(&self) -> Result<OAuthSettings, String> {
        let Self { client_id, token_url, device_url, authorize_url, scopes } = self.clone();
        let lacks = |key| format!("its oauth table has no {key}; add one");
        let client_id = client_id.ok_or_else(|| lacks("client_id"))?;
        let token_url = token_url.ok_or_else(|| lacks("token_url"))?;
        if device_url.is_none() && authorize_url.is_none() {
            return Err(lacks("device_url or authorize_url"));
        }
        Ok(OAuthSettings { client_id, token_url, device_url, authorize_url, scopes })
    }
}

/// Whether a server charges for the tokens of a model.
pub(crate) enum Billing {
    Free,
    Metered,
    /// It is on the user's own network, and could be a model server or a gateway.
    Unknown,
}

/// Errors are clauses about "it", the provider.
#[derive(Clone, Copy)]
pub(crate) struct Provider<'a> {
    pub(crate) name: &'a str,
    /// On a platform, this decides the wire format and the URL.
    pub(crate) model: &'a str,
    pub(crate) table: &'a ProviderTable,
    pub(crate) preset: Option<&'static Preset>,
    pub(crate) has_login: bool,
    pub(crate) env: &'a Env,
    pub(crate) settings: &'a Settings,
}

impl<'a> Provider<'a> {
    pub(crate) fn base_url(&self) -> Result<String, String> {
        if let Some(region) = self.region()? {
            return self.cloud_url(&region);
        }
        let variables = self.preset.map(|preset| preset.base_url_variables().join(" or "));
        match (self.given_url(), variables) {
            (Some(url), Some(variables)) if !is_url(url) => {
                Err(format!("its base URL is not an http:// or https:// URL; correct {variables}"))
            }
            (Some(url), _) => Ok(url.into()),
            (None, Some(variables)) => {
                Err(format!("it has no base_url; add one, or set {variables}"))
            }
            (None, None) => Err("it has no base_url; add one".into()),
        }
    }

    pub(crate) fn access(&self) -> Result<Access, String> {
        let (headers, extra_body) = (self.headers()?, self.extra_body()?);
        Ok(Access {
            platform: self.platform(),
            region: self.region()?,
            headers,
            extra_body,
            searches: false,
        })
    }

    pub(crate) fn given_url(&self) -> Option<&str> {
        let url = self.table.base_url.as_deref().or_else(|| self.preset?.base_url);
        url.map(|url| url.trim_end_matches('/'))
    }

    fn host(&self) -> Option<&'static Preset> {
        Preset::hosting(self.given_url()?)
    }

    /// `OPENAI_BASE_URL` is how people reach any server that copies Chat Completions.
    fn is_openai_in_name_only(&self) -> bool {
        let is_openai = |preset: Option<&Preset>| preset.is_some_and(|it| it.name == "openai");
        is_openai(self.preset) && !is_openai(self.host())
    }

    pub(crate) fn dialect(&self) -> Dialect {
        let named = self.preset.filter(|_| !self.is_openai_in_name_only());
        let inferred = match self.platform().map(|_| self.api()) {
            Some(Api::Anthropic) => Some(Dialect::Anthropic),
            Some(Api::Gemini) => Some(Dialect::Gemini),
            Some(Api::OpenaiResponses) => Some(Dialect::Openai),
            _ => self.host().or(named).map(|preset| preset.dialect),
        };
        let is_ollamas_port = self.given_url().is_some_and(|url| url.ends_with(":11434/v1"));
        let inferred = inferred.or(is_ollamas_port.then_some(Dialect::Ollama));
        self.table.dialect.or(inferred).unwrap_or_default()
    }

    pub(crate) fn api(&self) -> Api {
        let url = self.given_url().unwrap_or_default();
        let inferred = match self.preset.or(self.host()) {
            Some(Preset { platform: Some(platform), .. }) => self.api_on(*platform),
            _ if self.platform().is_none() && self.dialect() == Dialect::Ollama => Api::Ollama,
            Some(Preset { api: Api::Ollama, .. }) => Api::OpenaiChat,
            Some(Preset { api: Api::Gemini, .. }) if url.ends_with("/openai") => Api::OpenaiChat,
            Some(Preset { name: "minimax", .. }) if !url.contains("/anthropic") => Api::OpenaiChat,
            Some(preset) if !self.is_openai_in_name_only() => preset.api,
            _ => Api::OpenaiChat,
        };
        self.table.api.unwrap_or(inferred)
    }

    /// The context window to ask for where a request chooses it, and the user has not.
    pub(crate) fn usual_window(&self, model: &str) -> Option<u64> {
        let chosen = self.env.get("OLLAMA_CONTEXT_LENGTH").and_then(|tokens| tokens.parse().ok());
        let is_local = !model.ends_with("cloud")
            && self.given_url().is_some_and(|url| !url.contains("ollama.com"));
        (self.api() == Api::Ollama && is_local)
            .then(|| chosen.filter(|&tokens| tokens > 0).unwrap_or(OLLAMA_WINDOW))
    }

    /// The name under which the catalogue has this provider's models.
    pub(crate) fn vendor(&self) -> Option<&'static str> {
        Preset::speaking(self.dialect()).or(self.preset).map(|preset| preset.name)
    }

    /// What the catalogue says of the model. A platform's are listed under their makers.
    pub(crate) fn listed(&self) -> Option<Listed<'a>> {
        let catalogue = &self.settings.catalogue;
        let Some(platform) = self.platform() else {
            return catalogue.find(self.vendor()?, self.model);
        };
        let (maker, name) = original_of(self.model)?;
        let mut listed = catalogue.find(maker, name)?;
        if platform == Platform::Chatgpt {
            let window = &mut listed.facts.abilities.context_window;
            *window = window.map(|tokens| tokens.min(CHATGPT_WINDOW));
            listed.facts.price = None;
        }
        Some(listed)
    }

    pub(crate) fn billing(&self, model: &str) -> Billing {
        let is_nearby = self.given_url().is_some_and(is_private);
        let has_key = self.key() != Ok(KeySource::None);
        let is_vendors = Preset::speaking(self.dialect()).map(|preset| !preset.domains.is_empty());
        match is_vendors {
            _ if self.platform() == Some(Platform::Chatgpt) => Billing::Free,
            Some(false) if is_nearby || !has_key => Billing::Free,
            // A proxy in front of the vendor.
            Some(true) if has_key => Billing::Metered,
            _ if !is_nearby || maker_of(model).is_some() => Billing::Metered,
            _ => Billing::Unknown,
        }
    }

    pub(crate) fn key_variable(&self) -> Option<String> {
        self.table.api_key_env.clone().or_else(|| self.preset?.key_variable())
    }

    pub(crate) fn oauth(&self) -> Result<Option<OAuthSettings>, String> {
        let own = self.table.oauth.as_ref().map(OAuthTable::settings).transpose()?;
        Ok(own.or_else(|| (self.platform() == Some(Platform::Chatgpt)).then(chatgpt_oauth)))
    }

    pub(crate) fn key(&self) -> Result<KeySource, String> {
        if let Some(command) = &self.table.api_key_command {
            return Ok(KeySource::Command(command.clone()));
        }
        if let Some(oauth) = self.oauth()? {
            return Ok(KeySource::OAuth(oauth));
        }
        if let Some(key) = self.table.profile.as_ref().and_then(|_| self.cloud_key()) {
            return Ok(key);
        }
        let variable = self.key_variable();
        let stored = self.has_login.then_some(KeySource::Stored);
        if let Some(key) = variable.as_ref().and_then(|name| self.key_in(name)).or(stored) {
            return Ok(key);
        }
        if self.table.api_key_env.is_none() {
            // These may be meant for another program, as a `GOOGLE_API_KEY` for maps is.
            let others = self.preset.map(Preset::key_variables).unwrap_or_default();
            if let Some(key) = others.iter().find_map(|name| self.key_in(name)) {
                return Ok(key);
            }
            if self.secret_headers().any(|(header, _)| is_key_header(&header.name)) {
                return Ok(KeySource::None);
            }
            if let Some(key) = self.cloud_key() {
                return Ok(key);
            }
        }
        // A local server or proxy, even behind a vendor's name, may want no key.
        let is_required = self.table.api_key_env.is_some() || self.host().is_some();
        let login = format!("run `musher login {}`", self.name);
        match (is_required, variable) {
            (false, _) => Ok(KeySource::None),
            (true, Some(variable)) => {
                Err(format!("{variable} is not set; export the API key in it, or {login}"))
            }
            (true, None) => Err(format!("it has no key; add api_key_env, or {login}")),
        }
    }

    fn key_in(&self, variable: &str) -> Option<KeySource> {
        let (key, variable) = (Secret::new(self.env.get(variable)?), variable.to_owned());
        Some(match &*variable {
            "ANTHROPIC_AUTH_TOKEN" | "AZURE_OPENAI_AD_TOKEN"
                if self.table.api_key_env.is_none() =>
            {
                KeySource::Token { variable, token: key }
            }
            _ => KeySource::Env { variable, key },
        })
    }

    /// Whether the user has named it or signed in to it.
    pub(crate) fn is_chosen(&self) -> bool {
        self.settings.chosen_providers.contains(self.name)
    }

    /// What keeps it from being used now, as far as files and variables show.
    pub(crate) fn problem(&self) -> Option<String> {
        match self.base_url().and(self.access()).and_then(|_| self.key()) {
            Ok(KeySource::OAuth(_)) if !self.has_login => {
                Some(format!("you are not signed in; run `musher login {}`", self.name))
            }
            // Most people who have a cloud's sign-in have it for other work.
            Ok(KeySource::AwsVariables(_) | KeySource::Cloud { .. }) if !self.is_chosen() => {
                Some(format!("it is not in use; add [providers.{}] to config.toml", self.name))
            }
            outcome => outcome.err(),
        }
    }
}

/// OpenAI's sign-in for open-source programs.
fn chatgpt_oauth() -> OAuthSettings {
    let scopes = "openid profile email offline_access resource.invoke chatgpt.tokens.use.direct";
    OAuthSettings {
        client_id: OAuthSettings::CHATGPT_CLIENT_ID.into(),
        token_url: "https://auth.openai.com/api/accounts/oauth/token".into(),
        authorize_url: Some("https://auth.openai.com/api/accounts/authorize".into()),
        device_url: None,
        scopes: scopes.split(' ').map(String::from).collect(),
    }
}

/// The maker of a platform's `model`, and the model's name there: `claude-haiku-4-5-20251001` for
/// Bedrock's `us.anthropic.claude-haiku-4-5-20251001-v1:0`.
fn original_of(model: &str) -> Option<(&'static str, &str)> {
    let (maker, name) = maker_of(model)?;
    let name = name.split(['@', ':']).next()?;
    Some((maker, name.strip_suffix("-v1").unwrap_or(name)))
}

/// Whether a header of this name is where some wire format carries its key.
fn is_key_header(name: &str) -> bool {
    ["authorization", "api-key", "x-api-key", "x-goog-api-key"].contains(&&*name.to_lowercase())
}

/// Whether `url` names this machine or its network, as far as that shows without a look-up.
fn is_private(url: &str) -> bool {
    const ENDINGS: [&str; 6] =
        [".localhost", ".local", ".lan", ".internal", ".home.arpa", ".ts.net"];
    Url::parse(url).is_ok_and(|url| match url.host() {
        Some(Host::Domain(name)) => {
            !name.contains('.') || ENDINGS.iter().any(|ending| name.ends_with(ending))
        }
        Some(Host::Ipv4(ip)) => {
            let is_in_a_vpn = matches!(ip.octets(), [100, 64..128, ..]);
            ip.is_loopback() || ip.is_unspecified() || ip.is_private() || is_in_a_vpn
        }
        Some(Host::Ipv6(ip)) => ip.is_loopback() || ip.is_unspecified() || ip.is_unique_local(),
        None => false,
    })
}
