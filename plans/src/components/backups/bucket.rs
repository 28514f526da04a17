//! The S3 bucket that holds a cluster's objects. The layout of its keys is stored data.

use std::collections::BTreeMap;

use aws_sdk_s3::error::ProvideErrorMetadata;
use aws_sdk_s3::types::{
    BucketLifecycleConfiguration, BucketNamespace, CreateBucketConfiguration, ExpirationStatus,
    LifecycleExpiration, LifecycleRule, LifecycleRuleFilter, ServerSideEncryption, Tagging,
};
use jiff::{SignedDuration, Timestamp};

use super::store::{self, BackupStore, timestamp};
use crate::aws::iam_policy::Policy;
use crate::aws::{Identity, Principal, deny};
use crate::scope::{
    Aws, BackupId, Change, Observed, Optional, Result, Seen, StepContext, StepError, TagSyntax,
    Tagger, Tags, list_all,
};

/// A copy of the newest daily contents. It never expires, so that the volumes' backups have
/// objects to go with them however long the broker is down.
pub(crate) const LATEST: &str = "latest/contents.json.gz";
pub(crate) const CONTENTS: &str = "contents.json.gz";
/// Written last, so it shows that the backup is whole.
pub(crate) const RECOVERY_POINTS: &str = "recovery-points.json";

/// One object of the bucket.
#[derive(Clone, Debug)]
pub(crate) struct File {
    pub key: String,
    pub saved_at: Timestamp,
    pub size: u64,
}

/// `30-days/final-20270102-051500/NAME`. A lifecycle rule for each first part makes S3 expire it.
pub(crate) fn key(id: &BackupId, days: u16, name: &str) -> String {
    format!("{}{}-{}/{name}", prefix(days), id.kind, id.stamp)
}

fn prefix(days: u16) -> String {
    format!("{days}-days/")
}

impl File {
    /// The backup that its key names, and its own name in that.
    pub fn part_of(&self, cluster: &str) -> Option<(BackupId, &str)> {
        let (folder, name) = self.key.split_once("-days/")?.1.split_once('/')?;
        Some((format!("{cluster}-{folder}").parse().ok()?, name))
    }

    pub fn expires_at(&self) -> Option<Timestamp> {
        let days: u16 = self.key.split_once("-days/")?.0.parse().ok()?;
        self.saved_at.checked_add(SignedDuration::from_hours(24 * i64::from(days))).ok()
    }
}

/// The clusters of the deployment that have a bucket.
pub(crate) async fn clusters(aws: &Aws, deployment: &str) -> Result<Vec<String>> {
    let request = aws.read.s3.list_buckets().prefix("k8s-").bucket_region(&aws.region);
    let names = list_all!(request).await?.into_iter().filter_map(|bucket| bucket.name);
    let own = names.filter(|name| name.ends_with("-an"));
    Ok(own.filter_map(|name| store::cluster_of(&name, deployment).map(str::to_owned)).collect())
}

impl BackupStore<'_> {
    /// `None` if there is no bucket.
    pub async fn bucket_tags(self) -> Result<Option<BTreeMap<String, String>>> {
        tags(&self.aws.read.s3, &self.bucket()).await
    }

    /// `None` if there is no bucket.
    pub async fn files(self) -> Result<Option<Vec<File>>> {
        let request = self.aws.read.s3.list_objects_v2().bucket(self.bucket());
        let pages = request.into_paginator().send().try_collect().await.optional()?;
        let file = |object: aws_sdk_s3::types::Object| {
            Some(File {
                saved_at: timestamp(object.last_modified())?,
                size: object.size.unwrap_or_default().unsigned_abs(),
                key: object.key?,
            })
        };
        let objects = |pages: Vec<aws_sdk_s3::operation::list_objects_v2::ListObjectsV2Output>| {
            pages.into_iter().flat_map(|page| page.contents).flatten().filter_map(file).collect()
        };
        Ok(pages.map(objects))
    }

    pub async fn read(self, key: &str) -> Result<Option<Vec<u8>>> {
        let request = self.aws.read.s3.get_object().bucket(self.bucket()).key(key);
        let Some(found) = request.send().await.optional()? else {
            return Ok(None);
        };
        let body = found.body.collect().await;
        let broke_off = |error| StepError::not_yet(format!("s3:GetObject broke off ({error})"));
        Ok(Some(body.map_err(broke_off)?.to_vec()))
    }

    pub fn write(self, key: &str, body: Vec<u8>) -> impl Future<Output = Result<()>> + use<> {
        let put = self.aws.write.s3.put_object().bucket(self.bucket()).key(key).body(body.into());
        let put = put.server_side_encryption(ServerSideEncryption::Aes256);
        async { Ok(put.send().await.map(drop)?) }
    }

    pub fn delete(self, key: &str) -> impl Future<Output = Result<()>> + use<> {
        let delete = self.aws.write.s3.delete_object().bucket(self.bucket()).key(key);
        async { Ok(delete.send().await.map(drop)?) }
    }
}

async fn tags(s3: &aws_sdk_s3::Client, bucket: &str) -> Result<Option<BTreeMap<String, String>>> {
    match s3.get_bucket_tagging().bucket(bucket).send().await {
        Err(error) if error.code() == Some("NoSuchTagSet") => Ok(Some(BTreeMap::new())),
        found => Ok(found
            .optional()?
            .map(|found| found.tag_set.into_iter().map(|tag| (tag.key, tag.value)).collect())),
    }
}

pub(crate) async fn ensure(cx: StepContext, (id, days): (Identity, u16)) -> Observed<()> {
    Seen::after(changes(&cx, &id, days, cx.tags("backups")).await?, ())
}

/// What makes the bucket ready for a backup that is to be kept for `days`.
pub(crate) async fn changes(
    cx: &StepContext,
    id: &Identity,
    days: u16,
    tags: Tags,
) -> Result<Vec<Change>> {
    let store = BackupStore::of(cx, &id.account);
    let name = store.bucket();
    let (read, write) = (&cx.aws.read.s3, &cx.aws.write.s3);
    let mut changes = Vec::new();
    let (mut live_policy, mut rules) = (None, Vec::new());
    match store.bucket_tags().await? {
        None => changes.push(creation(cx, &name, tags)?),
        Some(live) => {
            let live = Tags(live).map();
            cx.check_labels(TAGGER, Some(&name), live.as_ref());
            let found = read.get_bucket_policy().bucket(&name).send().await.optional()?;
            live_policy = found.and_then(|found| found.policy);
            let found = read.get_bucket_lifecycle_configuration().bucket(&name).send().await;
            rules = found.optional()?.and_then(|found| found.rules).unwrap_or_default();
        }
    }
    let policy = policy(id, &name);
    if !policy.is_part_of(live_policy.as_deref().unwrap_or_default()) {
        let put = write.put_bucket_policy().bucket(&name).policy(policy.to_string());
        let activity = "setting who may read the backup bucket";
        changes.push(Change::update("put-bucket-policy", activity, put.send()));
    }
    let rule = expiry(days)?;
    if !rules.contains(&rule) {
        // Rules for other numbers of days stay, for the backups that were taken under them.
        rules.retain(|other| other.id != rule.id);
        let all = BucketLifecycleConfiguration::builder().set_rules(Some(rules)).rules(rule);
        let put = write.put_bucket_lifecycle_configuration().bucket(&name);
        let put = put.lifecycle_configuration(all.build()?).send();
        let activity = format!("having saved objects expire after {days} days");
        changes.push(Change::update(format!("expire after {days}"), activity, put));
    }
    Ok(changes)
}

fn creation(cx: &StepContext, name: &str, tags: Tags) -> Result<Change> {
    // S3 refuses its first region as a constraint.
    let region = Some(cx.aws.region.as_str()).filter(|region| *region != "us-east-1");
    let configuration = CreateBucketConfiguration::builder()
        .set_location_constraint(region.map(Into::into))
        .set_tags(tags.list()?);
    let create = cx.aws.write.s3.create_bucket().bucket(name);
    let create = create.bucket_namespace(BucketNamespace::AccountRegional);
    let create = create.create_bucket_configuration(configuration.build());
    Ok(Change::create("bucket", "creating the backup bucket", create.send()))
}

/// A new bucket blocks public access by itself.
fn policy(id: &Identity, name: &str) -> Policy {
    let arn = format!("arn:{}:s3:::{name}", id.partition);
    let in_the_clear = deny(["s3:*"]).to(Principal::Aws("*".to_owned()));
    let denials = [
        in_the_clear.when("Bool", "aws:SecureTransport", ["false"]),
        store::deny_clusters_roles(id, &["s3:*"]),
    ];
    Policy::new(denials.map(|denial| denial.on([arn.clone(), format!("{arn}/*")])))
}

fn expiry(days: u16) -> Result<LifecycleRule> {
    let rule = LifecycleRule::builder()
        .id(format!("{days}-days"))
        .status(ExpirationStatus::Enabled)
        .filter(LifecycleRuleFilter::builder().prefix(prefix(days)).build())
        .expiration(LifecycleExpiration::builder().days(days.into()).build());
    Ok(rule.build()?)
}

pub(crate) const TAGGER: Tagger =
    Tagger::new("s3api put-bucket-tagging --bucket", TagSyntax::List, |cx, name, wanted| {
        let (cx, bucket) = (cx.clone(), name.to_owned());
        Ok(Tagger::change(name, async move {
            // This call replaces all of a bucket's tags.
            let mut all = tags(&cx.aws.read.s3, &bucket).await?.unwrap_or_default();
            all.extend(wanted.0);
            let all = Tagging::builder().set_tag_set(Tags(all).list()?).build()?;
            let put = cx.aws.write.s3.put_bucket_tagging().bucket(bucket).tagging(all);
            Ok::<_, StepError>(put.send().await?)
        }))
    });
