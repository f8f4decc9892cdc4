//! A pod for one workspace, by way of the user's `kubectl`.
//!
//! The pod belongs to a Job, so that the cluster removes it even if this machine is never heard
//! from again. The worker is started by `exec`, whose output goes to no log.

use std::time::Duration;

use musher_protocol::{Pod, bytes::output_text, text::headline};
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::host::{Host, Report};

/// The container's own command. It ends once the worker has, or if none comes.
const WAIT: &str = "trap exit TERM; for i in $(seq 60); do [ -s /tmp/musher.pid ] && break; \
                    sleep 5 & wait; done; while kill -0 \"$(cat /tmp/musher.pid)\"; do \
                    sleep 5 & wait; done";
const ENTER: &str = "echo $$ >/tmp/musher.pid && exec sh";
const CONTAINER: &str = "workspace";
/// Why a container waits for what will not come.
const HOPELESS: [&str; 6] = [
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ImagePullBackOff",
    "InvalidImageName",
    "RunContainerError",
];
/// The pause between two looks at a pod doubles from the first to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(5)];
/// Looks in a row that may fail.
const MAX_FAILED_LOOKS: u32 = 3;
const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: usize = 1 << 20;
const MAX_MESSAGE_CHARS: usize = 400;

pub(super) struct Cluster<'a> {
    pub(super) host: &'a Host,
    pub(super) pod: &'a Pod,
    /// The Job's.
    pub(super) name: String,
}

enum Progress {
    /// For this reason, if one is known.
    Waits(String),
    /// In the pod of this name.
    Runs(String),
    Failed(String),
}

impl Cluster<'_> {
    /// Fails, having made nothing, if the cluster cannot be reached or would refuse the Job.
    pub(super) async fn check(&self) -> Result<(), String> {
        self.create(&["--dry-run=server"]).await
    }

    /// The command that removes the Job and its pod.
    pub(super) fn deletion(&self) -> Vec<String> {
        let options = ["--ignore-not-found", "--wait=false", "--request-timeout=30s"];
        self.kubectl(&[&["delete", "job", &self.name][..], &options].concat())
    }

    /// Makes the Job and waits for its pod. Gives the command that starts a shell in that.
    pub(super) async fn place(&self, report: Report<'_>) -> Result<Vec<String>, String> {
        self.create(&[]).await?;
        let ([mut pause, longest], mut failed_looks) = (PAUSES, 0);
        let pod = loop {
            sleep(pause).await;
            pause = longest.min(pause * 2);
            let progress = self.look().await;
            failed_looks = if progress.is_ok() { 0 } else { failed_looks + 1 };
            match progress {
                Ok(Progress::Runs(pod)) => break pod,
                Ok(Progress::Waits(reason)) => report(self.host.place(&reason)),
                Ok(Progress::Failed(cause)) => return Err(cause),
                Err(cause) if failed_looks >= MAX_FAILED_LOOKS => return Err(cause),
                Err(_) => {}
            }
        };
        let lift = json!({"spec": {"activeDeadlineSeconds": null}}).to_string();
        self.run(&["patch", "job", &self.name, "--type=merge", "--patch", &lift], "").await?;
        Ok(self.kubectl(&["exec", "--stdin", &pod, "-c", CONTAINER, "--", "sh", "-c", ENTER]))
    }

    async fn create(&self, options: &[&str]) -> Result<(), String> {
        let create = [&["create", "--validate=strict", "--filename=-"], options].concat();
        self.run(&create, &self.manifest().to_string()).await.map(drop)
    }

    fn manifest(&self) -> Value {
        let Pod { image, resources, spec, .. } = self.pod;
        let mut spec = spec.clone();
        // An agent's commands are not to have the cluster's credentials.
        for field in ["automountServiceAccountToken", "enableServiceLinks"] {
            spec.entry(field).or_insert(false.into());
        }
        spec.insert("restartPolicy".into(), "Never".into());
        let given = spec.get("containers").and_then(Value::as_array);
        let mut containers = given.cloned().unwrap_or_default().into_iter();
        let mut own = containers.next().filter(Value::is_object).unwrap_or(json!({}));
        (own["name"], own["image"]) = (json!(CONTAINER), json!(image));
        own["command"] = json!(["sh", "-c", WAIT]);
        if !resources.is_empty() {
            own["resources"] = json!({"requests": resources, "limits": resources});
        }
        spec.insert("containers".into(), [own].into_iter().chain(containers).collect());
        let labels = json!({"app.kubernetes.io/managed-by": "musher"});
        json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": self.name, "labels": labels},
            "spec": {
                // This holds only while the pod is pending.
                "activeDeadlineSeconds": self.host.machine.queue_timeout_s as u64 + 60,
                "backoffLimit": 0,
                "ttlSecondsAfterFinished": 0,
                "template": {"metadata": {"labels": labels}, "spec": spec},
            },
        })
    }

    async fn look(&self) -> Result<Progress, String> {
        let pods = self.first("pods", &format!("--selector=job-name={}", self.name)).await?;
        let Some(pod) = pods else {
            self.run(&["get", "job", &self.name], "").await?;
            let about = format!("--field-selector=involvedObject.name={},type=Warning", self.name);
            let event = self.first("events", &about).await.ok().flatten().unwrap_or_default();
            return Ok(match message(&event) {
                said if said.is_empty() || said.contains("exceeded quota") => Progress::Waits(said),
                said => Progress::Failed(said),
            });
        };
        let status = &pod["status"];
        let list = |field: &str| status[field].as_array().into_iter().flatten();
        let own = list("containerStatuses").find(|it| it["name"] == CONTAINER);
        let state = own.map_or(&Value::Null, |it| &it["state"]);
        let reason = state["waiting"]["reason"].as_str().unwrap_or_default();
        Ok(
            if let Some(name) =
                pod["metadata"]["name"].as_str().filter(|_| state["running"].is_object())
            {
                Progress::Runs(name.into())
            } else if HOPELESS.contains(&reason) {
                Progress::Failed(format!("{reason}: {}", message(&state["waiting"])))
            } else if status["phase"] == "Failed" || state["terminated"].is_object() {
                let said = message(status) + &message(&state["terminated"]);
                Progress::Failed(format!("its pod ended at once; the image needs sh. {said}"))
            } else {
                let is_unscheduled =
                    |it: &&Value| it["type"] == "PodScheduled" && it["status"] != "True";
                Progress::Waits(
                    list("conditions").find(is_unscheduled).map_or(reason.into(), message),
                )
            },
        )
    }

    async fn first(&self, kind: &str, selector: &str) -> Result<Option<Value>, String> {
        let listing = self.run(&["get", kind, selector, "--output=json"], "").await?;
        let listing: Value = serde_json::from_slice(&listing).map_err(|it| it.to_string())?;
        Ok(listing["items"].get(0).cloned())
    }

    async fn run(&self, arguments: &[&str], input: &str) -> Result<Vec<u8>, String> {
        let _handshake = self.host.handshake().await;
        let program = self.host.program(self.kubectl(arguments)).stdin(input);
        let output = program.output(TIME_LIMIT, MAX_OUTPUT_BYTES, &CancellationToken::new()).await;
        let output = output.map_err(|error| error.to_string())?;
        let said = output_text(&output.stderr);
        match (output.code(), said.trim().lines().next_back().unwrap_or_default()) {
            (Some(0), _) => Ok(output.stdout),
            (Some(_), last) => Err(format!("kubectl: {}", headline(last, MAX_MESSAGE_CHARS))),
            (None, _) => Err(format!("kubectl did not answer within {TIME_LIMIT:?}")),
        }
    }

    fn kubectl(&self, arguments: &[&str]) -> Vec<String> {
        let context = self.pod.context.iter().map(|it| format!("--context={it}"));
        let namespace = self.pod.namespace.iter().map(|it| format!("--namespace={it}"));
        let arguments = arguments.iter().map(ToString::to_string);
        ["kubectl".into()].into_iter().chain(context).chain(namespace).chain(arguments).collect()
    }
}

fn message(of: &Value) -> String {
    headline(of["message"].as_str().unwrap_or_default(), MAX_MESSAGE_CHARS)
}
