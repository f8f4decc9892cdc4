//! Changing models, fallbacks, rate limits and media.

use super::*;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x02\0\0\0";
/// The start of [`PNG`] in base 64.
const ENCODED_PNG: &str = "iVBORw0KGgo";

#[test]
fn a_session_can_move_between_any_two_vendors() {
    let scene = Scene::new(|request| match request.turn() % 2 {
        0 => Response::default()
            .and_reasoning(format!("Thought of {}.", request.model))
            .and_call("glob", json!({ "pattern": "*" })),
        _ => Response::text("done"),
    });
    for api in Api::ALL {
        let (name, url) = (api.name(), scene.server.base_url());
        scene
            .project
            .configure(&format!("providers.{name} = {{ api = '{name}', base_url = '{url}' }}"));
    }
    scene.run(0);
    for (from, to) in Api::ALL.into_iter().flat_map(|from| Api::ALL.map(|to| (from, to))) {
        for api in [from, to] {
            let model = format!("{0}/on-{0}", api.name());
            scene.start(&["-c", "-m", &model, "more"]).finish().expect_code(0);
        }
        let last = scene.last_request("root");
        assert_eq!(last.api, to);
        assert!(from == to || !last.body.contains(&format!("Thought of on-{}.", from.name())));
    }
}

#[test]
fn a_model_that_fails_for_good_gives_way_to_its_fallbacks_for_that_task() {
    let scene = Scene::new(|request| match (request.model.as_str(), request.turn()) {
        ("third", 0) => Response::call("glob", json!({ "pattern": "*" })),
        ("third", _) => Response::text("done"),
        _ => Response::status(500, "{}"),
    })
    .with("fallback = ['mock/second', 'nowhere/model', 'mock/third']\nlimits.max_retries = 0");
    let run = scene.musher(&["run", "root"]).expect_code(0);
    assert_mentions(&run.stderr, &["falling back to mock/second", "falling back to mock/third"]);
    scene.musher(&["run", "-c", "more"]).expect_code(0);
    let models: Vec<_> = scene.server.requests().iter().map(|it| it.model.clone()).collect();
    assert_eq!(models, ["scripted", "second", "third", "third", "scripted", "second", "third"]);
}

#[test]
fn one_childs_refusal_holds_back_its_siblings_with_its_true_cause() {
    let scene = Scene::new(|request| match (request.index, step(request)) {
        (_, ("root", 0)) => delegate_all(&["a", "b", "c"]),
        (1, _) => Response::status(503, "{}").header("retry-after-ms", 300),
        _ => Response::text("done"),
    })
    .with("providers.mock.max_concurrent_requests = 1");
    let run = scene.musher(&["run", "root"]).expect_code(0);
    assert_mentions(&run.stderr, &["retry 1", "waiting 0."]);
    assert!(!run.stderr.contains("rate limited"), "{}", run.stderr);
    assert_eq!(scene.server.requests().len(), 6);
}

#[test]
fn an_image_reaches_the_model_from_a_flag_and_from_read_and_again_in_a_new_process() {
    for api in Api::ALL {
        let scene = Scene::speaking(api, |request| match request.turn() {
            0 => Response::call("read", json!({ "path": "b.png" })),
            _ => Response::text("done"),
        });
        scene.project.write("a.png", PNG).write("b.png", [PNG, b"other"].concat());
        scene.start(&["-f", "a.png", "root"]).finish().expect_code(0);
        for name in ["a.png", "b.png"] {
            std::fs::remove_file(scene.project.path(name)).unwrap();
        }
        scene.start(&["-c", "more"]).finish().expect_code(0);
        let images =
            |index: usize| scene.server.requests()[index].body.matches(ENCODED_PNG).count();
        assert_eq!([images(0), images(1), images(2)], [1, 2, 2], "{api:?}");
    }
}

#[test]
fn a_model_that_takes_no_images_says_so_before_any_request() {
    let scene = Scene::new(|request| match request.turn() {
        0 => Response::call("read", json!({ "path": "a.png" })),
        _ => Response::text("done"),
    })
    .with("providers.mock.models.scripted.inputs = []");
    scene.project.write("a.png", PNG);
    let refused = scene.musher(&["run", "-f", "a.png", "root"]).expect_code(2);
    assert_mentions(&refused.stderr, &["cannot take images", "a.png"]);
    assert_eq!(scene.server.requests().len(), 0);

    scene.run(0);
    let last = scene.last_request("root");
    assert_mentions(&last.last_result().text, &["cannot take images"]);
    assert!(!last.body.contains(ENCODED_PNG));
}

#[test]
fn an_image_of_a_type_that_the_vendor_refuses_is_refused_before_any_request() {
    let scene = Scene::speaking(Api::Gemini, |_| Response::text("done"));
    scene.project.write("picture", b"GIF89a\x01\0");
    let refused = scene.musher(&["run", "-f", "picture", "root"]).expect_code(2);
    assert_mentions(&refused.stderr, &["picture", "image/gif"]);
    assert_eq!(scene.server.requests().len(), 0);
}

#[test]
fn an_image_that_the_server_refuses_is_left_out_and_the_run_goes_on() {
    for (status, message) in
        [(400, "Could not process image"), (500, "image input is not supported")]
    {
        let scene = Scene::new(move |request| match request.turn() {
            _ if request.body.contains(ENCODED_PNG) => {
                Response::status(status, json!({ "error": { "message": message } }))
            }
            0 => Response::call("read", json!({ "path": "a.png" })),
            _ => Response::text("done"),
        });
        scene.project.write("a.png", PNG);
        assert_mentions(
            &scene.musher(&["run", "root"]).expect_code(0).stderr,
            &["refused", "a.png"],
        );
        assert_eq!(scene.server.requests().len(), 3);
        assert_eq!(scene.run(0)["usage"]["requests"], 3);
    }
}

#[test]
fn an_error_that_only_has_a_media_word_inside_another_fails_the_run() {
    let error = json!({ "error": { "message": "Fix it immediately. See the documentation." } });
    let scene = Scene::new(move |_| Response::status(400, &error));
    scene.project.write("a.png", PNG);
    scene.musher(&["run", "-f", "a.png", "root"]).expect_code(1);
    assert_eq!(scene.server.requests().len(), 1);
}

#[test]
fn a_fallback_is_sent_the_image_that_another_model_refused() {
    let scene = Scene::new(|request| match (&*request.model, request.body.contains(ENCODED_PNG)) {
        ("other", _) => Response::text("done"),
        (_, true) => Response::status(400, json!({ "error": { "message": "No images here" } })),
        (_, false) => Response::status(400, json!({ "error": { "message": "Bad parameter" } })),
    })
    .with("fallback = ['mock/other']");
    scene.project.write("a.png", PNG);
    scene.musher(&["run", "-f", "a.png", "root"]).expect_code(0);
    let has_image = scene.server.requests().into_iter().map(|it| it.body.contains(ENCODED_PNG));
    assert_eq!(Vec::from_iter(has_image), [true, false, true]);
}

#[test]
fn ollamas_compatible_api_is_warned_of_until_its_window_is_set() {
    let scene = Scene::new(|request| super::compaction::counted(request, Response::text("done")))
        .with("providers.mock.dialect = 'ollama'");
    assert_mentions(&scene.musher(&["run", "root"]).stderr, &["OLLAMA_CONTEXT_LENGTH"]);
    let scene = scene.with("providers.mock.models.scripted.context_window = 32000");
    assert!(!scene.musher(&["run", "root"]).expect_code(0).stderr.contains("warning"));
}

#[test]
fn token_counts_that_make_no_sense_are_estimated_and_the_reply_is_kept() {
    let chunks = [
        json!({ "choices": [{ "delta": { "content": "kept" }, "finish_reason": "stop" }] }),
        json!({ "choices": [], "usage": { "prompt_tokens": -1, "completion_tokens": 1.5 } }),
    ];
    let stream = Response::raw(chunks.map(|chunk| format!("data: {chunk}\n\n")));
    let report = Scene::new(move |_| stream.clone()).run(0);
    assert_eq!(report["output"], "kept");
    assert!(report["usage"]["input_tokens"].as_u64() > Some(1000), "{report}");
}
