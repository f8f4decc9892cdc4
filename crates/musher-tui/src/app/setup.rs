//! From no model to one: choose a provider, sign in, choose a model.

use musher_protocol::{Secret, api::SessionConfigure};
use musher_view::Tone;

use super::{App, Call, Choosing, Effect, Focus, Link, Offer, SignIn};
use crate::view::{Entry, KeyEntry, Picker};

impl App {
    pub(super) fn choose_provider(&mut self) {
        let about = match self.model.root().model.is_empty() {
            true => "Welcome. Musher needs a model; `musher demo` shows it at work without one.",
            false => "",
        };
        self.focus = Focus::Picker(Choosing::Provider, Picker::new("Choose a provider", about));
        self.effects.push(Effect::ListModels);
    }

    pub(super) fn choose_model(&mut self, provider: Option<String>) {
        let about = match provider {
            Some(_) => "Choose one, or type the name of another.",
            None => "Choose one, or type PROVIDER/MODEL. /login adds a provider.",
        };
        let picker = Picker::new("Choose a model", about).taking_any_text();
        self.focus = Focus::Picker(Choosing::Model(provider), picker);
        self.effects.push(Effect::ListModels);
    }

    pub(super) fn take_offer(&mut self, offer: Result<Offer, String>) {
        self.offer = offer.unwrap_or_else(|cause| {
            self.tell(Tone::Error, cause);
            Offer::default()
        });
        let Focus::Picker(purpose, picker) = &mut self.focus else { return };
        let Offer { providers, models } = &self.offer;
        let entries = match purpose {
            Choosing::Provider => {
                providers.iter().map(|it| Entry::new(&it.name, &it.detail)).collect()
            }
            Choosing::Model(provider) => {
                let prefix = provider.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
                let own = models.iter().filter(|(name, _)| name.starts_with(&prefix));
                own.map(|(name, detail)| Entry::new(name, detail)).collect()
            }
            Choosing::Mode | Choosing::Session | Choosing::Prompt | Choosing::History => return,
        };
        picker.fill(entries, self.model.chosen_model());
    }

    pub(super) fn sign_in(&mut self, provider: String) {
        let known = self.offer.providers.iter().find(|known| known.name == provider);
        match known.map_or(SignIn::None, |known| known.sign_in) {
            SignIn::None => self.choose_model(Some(provider)),
            how @ (SignIn::Key | SignIn::OptionalKey) => {
                let is_optional = how == SignIn::OptionalKey;
                self.focus =
                    Focus::KeyEntry(KeyEntry { is_optional, ..KeyEntry::new(provider, None) });
            }
            SignIn::OAuth => {
                self.effects.push(Effect::SignIn(provider.clone(), None));
                let entry = KeyEntry::new(provider, Some("Starting the sign-in…".into()));
                self.focus = Focus::KeyEntry(entry);
            }
        }
    }

    pub(super) fn store_key(&mut self) {
        let Focus::KeyEntry(entry @ KeyEntry { progress: None, .. }) = &mut self.focus else {
            return;
        };
        let provider = entry.provider.clone();
        if !entry.field.text().trim().is_empty() {
            self.effects.push(Effect::SignIn(provider, Some(Secret::new(entry.field.take()))));
            entry.progress = Some("Storing the key…".into());
        } else if entry.is_optional {
            self.choose_model(Some(provider));
        }
    }

    pub(super) fn show_sign_in(&mut self, text: String) {
        if let Focus::KeyEntry(entry) = &mut self.focus {
            entry.progress = Some(text.clone());
            // A wrapped address can be neither clicked nor selected whole.
            if let Some(url) = text.split_whitespace().find(|word| word.starts_with("http")) {
                self.copy(url);
            }
        }
    }

    pub(super) fn cancel_sign_in(&mut self) {
        self.effects.push(Effect::CancelSignIn);
        self.choose_provider();
    }

    pub(super) fn end_sign_in(&mut self, outcome: Result<(), String>) {
        let Focus::KeyEntry(entry) = &self.focus else { return };
        match outcome {
            Ok(()) => {
                self.choose_model(Some(entry.provider.clone()));
                self.has_new_login = true;
            }
            Err(cause) => {
                self.choose_provider();
                self.tell(Tone::Error, cause);
            }
        }
    }

    pub(super) fn set_model(&mut self, model: String) {
        // A session learns of sign-ins when it is opened.
        if let Link::Open(id) = self.link
            && self.has_new_login
            && !self.is_working()
        {
            self.close();
            self.resume(id);
        }
        if !matches!(self.link, Link::None) {
            return self.call(Call::new(SessionConfigure { model: Some(model), mode: None }));
        }
        if self.model.root().model.is_empty() {
            self.effects.push(Effect::SaveModel(model.clone()));
        }
        self.chosen_model = Some(model.clone());
        self.model.set_model(model);
    }
}
