use super::*;

#[tokio::test]
async fn either_login_and_any_2_x_version_are_admitted_and_nothing_else() {
    let broker = Broker::start().await;
    let basic = |pair: &str| format!("basic {}", STANDARD.encode(pair));
    for (login, version, status) in [
        (basic("user:first"), "2.17", 200),
        (basic("next:second"), "2.13", 200),
        (basic("user:second"), "2.17", 401),
        (basic("user:firs"), "2.17", 401),
        ("Bearer first".into(), "2.17", 401),
        (String::new(), "", 401),
        (basic("user:first"), "", 412),
        (basic("user:first"), "3.0", 412),
        (basic("user:first"), "2.x", 412),
    ] {
        let request = TestRequest::get()
            .uri("/v2/catalog")
            .insert_header(("authorization", &*login))
            .insert_header(("x-broker-api-version", version))
            .insert_header(("x-broker-api-request-identity", "r-1"));
        let response = broker.raw(request).await;
        assert_eq!(response.status(), status, "{login} {version}");
        assert_eq!(response.headers().get("x-broker-api-request-identity").unwrap(), "r-1");
    }
    assert_eq!(broker.raw(TestRequest::get().uri("/%762/catalog")).await.status(), 401);
}

#[tokio::test]
async fn a_bad_provision_is_refused_by_name_and_stores_nothing() {
    let broker = Broker::start().await;
    for (field, value, status, words) in [
        ("service_id", Value::Null, 400, "service_id is required"),
        ("service_id", json!("other"), 400, "not in this broker's catalog"),
        ("plan_id", json!(7), 400, "plan_id must be a string"),
        ("organization_guid", json!("a\0b"), 400, "NUL"),
        ("space_guid", json!("s".repeat(256)), 400, "255"),
        ("parameters", json!([]), 400, "parameters must be a JSON object"),
        ("parameters", json!({ "colour": "red" }), 400, "colour"),
        ("maintenance_info", json!({ "version": "1.0.0" }), 422, "MaintenanceInfoConflict"),
        ("padding", json!("x".repeat(1024 * 1024)), 413, "1 MiB"),
    ] {
        let mut body = provision_body(json!({}));
        body[field] = value;
        broker.put("a", body).await.says(status, words);
    }
    for (text, words) in [
        (String::new(), "not valid JSON"),
        ("[]".into(), "JSON object"),
        ("[".repeat(100_000), "nested"),
    ] {
        broker
            .send(TestRequest::put().uri(&uri("a", true)).set_payload(text))
            .await
            .says(400, words);
    }
    for (id, words) in [(&*"i".repeat(256), "255"), ("a%00", "NUL"), ("a%ff", "UTF-8")] {
        broker.provision(id, json!({})).await.says(400, words);
        broker.poll(id).await.says(400, words);
    }
    let synchronous = TestRequest::put().uri(&uri("a", false)).set_json(provision_body(json!({})));
    broker.send(synchronous).await.says(422, "AsyncRequired");
    broker.poll("a").await.is(404);
    assert!(broker.cloud.world().calls.is_empty());
}

#[tokio::test]
async fn odd_names_unknown_fields_and_a_byte_order_mark_provision_normally() {
    let broker = Broker::start().await;
    let mut body = provision_body(json!({}));
    body["context"] = json!({ "instance_name": "it's \"🚀\"\n\0", "space_name": 7 });
    body["x-vendor"] = json!({ "any": [1] });
    let id = "a%2Fb%20%F0%9F%9A%80";
    broker
        .send(TestRequest::put().uri(&uri(id, true)).set_payload(format!("\u{feff}{body}")))
        .await
        .is(202);
    let last = broker.ends(id, "succeeded").await;
    let labels = last["description"].as_str().unwrap();
    assert!(labels.contains(r#""it's \"🚀\"\n""#) && labels.contains("a/b 🚀"), "{labels}");
}

#[tokio::test]
async fn other_requests_get_the_answers_that_the_specification_gives() {
    let broker = Broker::start().await;
    broker.create("a", json!({})).await;
    broker.send(TestRequest::delete().uri(&uri("a", false))).await.says(422, "AsyncRequired");
    broker
        .send(TestRequest::delete().uri("/v2/service_instances/a?service_id=s"))
        .await
        .says(400, "plan_id");
    broker.send(TestRequest::post().uri(&uri("a", true))).await.is(405);
    broker.get("a/nothing").await.is(404);
    broker.get("a/last_operation?operation=%00&plan_id=old").await.says(200, "succeeded");
    broker.get("b/last_operation?operation=deprovision-1").await.is(410);
    broker.bind("b/service_bindings/x", true, json!({})).await.is(404);
    broker.poll("a/service_bindings/x").await.is(404);
    broker
        .put("a/service_bindings/x", json!({ "service_id": SERVICE, "plan_id": "p" }))
        .await
        .says(400, "plan_id");
    broker
        .put("a/service_bindings/x", json!({ "predecessor_binding_id": "w" }))
        .await
        .says(400, "predecessor_binding_id");
}

#[tokio::test]
async fn a_binding_has_endpoints_only_for_a_version_that_knows_them() {
    let broker = Broker::start().await;
    broker.create("a", json!({})).await;
    for (version, expected) in [("2.9", false), ("2.14", false), ("2.15", true)] {
        let request = signed(TestRequest::put().uri(&uri("a/service_bindings/x", false)))
            .insert_header(("x-broker-api-version", version))
            .set_json(json!({ "service_id": SERVICE, "plan_id": PLAN }));
        let body: Value = test::read_body_json(broker.raw(request).await).await;
        assert!(body["credentials"].is_object());
        assert_eq!(body.get("endpoints").is_some(), expected, "{version}");
    }
}

#[tokio::test]
async fn guesses_on_any_route_are_slowed_and_the_platform_still_gets_in() {
    let broker = Broker::start().await;
    let guess = async |path| {
        let wrong = format!("Basic {}", STANDARD.encode("user:guess"));
        let request = TestRequest::get().uri(path);
        let began = std::time::Instant::now();
        let reply = broker.raw(request.insert_header(("authorization", wrong)));
        assert_eq!(reply.await.status(), 401);
        began.elapsed()
    };
    for _ in 0..20 {
        guess("/v2/catalog").await;
    }
    let waits = futures::future::join_all(["/v2/catalog", "/admin", "/metrics"].map(guess)).await;
    assert!(waits.iter().all(|wait| wait.as_secs() >= 1), "{waits:?}");
    let catalog = TestRequest::get().uri("/v2/catalog");
    broker.send(catalog).await.is(200);
}
