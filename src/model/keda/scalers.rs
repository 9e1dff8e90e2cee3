//! What KEDA's common scalers need before they can be built. Another scaler is one more row.

use enumset::{EnumSet, EnumSetType, enum_set};

/// Where KEDA looks for a key of a trigger.
#[derive(Debug, EnumSetType)]
pub enum Origin {
    Metadata,
    /// A parameter of the object that `authenticationRef` names.
    Authentication,
    /// The variable of the target that the metadata names under `<key>FromEnv`.
    Variable,
}

const M: EnumSet<Origin> = enum_set!(Origin::Metadata);
const A: EnumSet<Origin> = enum_set!(Origin::Authentication);
const E: EnumSet<Origin> = enum_set!(Origin::Variable);
const MA: EnumSet<Origin> = enum_set!(M | A);
const ME: EnumSet<Origin> = enum_set!(M | E);
const AE: EnumSet<Origin> = enum_set!(A | E);
const MAE: EnumSet<Origin> = enum_set!(MA | E);

pub(super) type Key = (&'static str, EnumSet<Origin>);
/// Sets of keys, of which a trigger needs any one in full.
pub(super) type Ways = &'static [&'static [Key]];

/// An authentication object with a pod identity counts as having this parameter.
pub(super) const POD_IDENTITY: &str = "podIdentity";
const IDENTITY: Key = (POD_IDENTITY, A);

pub(super) struct Scaler {
    r#type: &'static str,
    pub required: &'static [Key],
    pub choices: &'static [Ways],
    /// A key of the metadata, a word in its value, and what that needs. An empty word is any.
    pub conditions: &'static [(&'static str, &'static str, Ways)],
    /// The keys that become the target of the HPA's metric.
    pub targets: &'static [&'static str],
    /// It needs one of those, unless there is a formula.
    pub needs_target: bool,
    /// The keys that hold what KEDA's operator dials.
    pub addresses: &'static [&'static str],
}

const NONE: Scaler = Scaler {
    r#type: "",
    required: &[],
    choices: &[],
    conditions: &[],
    targets: &[],
    needs_target: false,
    addresses: &[],
};

const AWS_CREDENTIALS: Ways = &[
    &[IDENTITY],
    &[("awsRoleArn", A)],
    &[("identityOwner", M)],
    // KEDA takes both keys from the authentication object, or neither.
    &[("awsAccessKeyID", A), ("awsSecretAccessKey", A)],
    &[("awsAccessKeyID", ME), ("awsSecretAccessKey", E)],
    &[("awsAccessKeyId", A), ("awsSecretAccessKey", A)],
];
const REDIS_ADDRESS: Ways = &[
    &[("address", MAE)],
    &[("addresses", MAE)],
    &[("host", MAE), ("port", MAE)],
    &[("host", MAE), ("ports", MAE)],
    &[("hosts", MAE), ("port", MAE)],
    &[("hosts", MAE), ("ports", MAE)],
];
const REDIS_HOSTS: &[&str] = &["address", "addresses", "host", "hosts"];

/// cpu and memory need no row, since they are read as the metrics that they become.
#[rustfmt::skip]
const SCALERS: &[Scaler] = &[
    Scaler {
        r#type: "aws-cloudwatch",
        required: &[("targetMetricValue", M), ("minMetricValue", M), ("awsRegion", MA)],
        choices: &[
            &[
                &[("namespace", M), ("metricName", M), ("dimensionName", M), ("dimensionValue", M)],
                &[("expression", M)],
            ],
            AWS_CREDENTIALS,
        ],
        targets: &["targetMetricValue"],
        ..NONE
    },
    Scaler {
        r#type: "aws-sqs-queue",
        required: &[("queueURL", ME), ("awsRegion", MA)],
        choices: &[AWS_CREDENTIALS],
        targets: &["queueLength"],
        ..NONE
    },
    Scaler {
        r#type: "azure-queue",
        required: &[("queueName", M)],
        choices: &[&[&[("connection", MAE)], &[IDENTITY, ("accountName", M)]]],
        targets: &["queueLength"],
        ..NONE
    },
    Scaler {
        r#type: "azure-servicebus",
        choices: &[
            &[&[("queueName", M)], &[("topicName", M), ("subscriptionName", M)]],
            &[&[("connection", AE)], &[IDENTITY, ("namespace", M)]],
        ],
        targets: &["messageCount"],
        ..NONE
    },
    Scaler {
        r#type: "cron",
        required: &[("start", M), ("end", M), ("timezone", M), ("desiredReplicas", M)],
        ..NONE
    },
    Scaler {
        r#type: "datadog",
        choices: &[&[&[("query", M), ("apiKey", A), ("appKey", A)], &[("useClusterAgentProxy", M)]]],
        targets: &["queryValue", "targetValue"],
        needs_target: true,
        ..NONE
    },
    Scaler {
        r#type: "external",
        required: &[("scalerAddress", M)],
        addresses: &["scalerAddress"],
        ..NONE
    },
    Scaler {
        r#type: "gcp-pubsub",
        choices: &[
            &[&[("subscriptionName", ME)], &[("topicName", ME)]],
            &[
                &[("GoogleApplicationCredentials", A)], &[IDENTITY], &[("credentials", ME)],
                &[("credentialsFromEnvFile", M)], &[("identityOwner", M)],
            ],
        ],
        targets: &["value"],
        ..NONE
    },
    Scaler {
        r#type: "kafka",
        required: &[("bootstrapServers", ME), ("consumerGroup", ME)],
        targets: &["lagThreshold"],
        addresses: &["bootstrapServers"],
        ..NONE
    },
    Scaler {
        r#type: "kubernetes-workload",
        required: &[("podSelector", M)],
        targets: &["value"],
        needs_target: true,
        ..NONE
    },
    Scaler {
        r#type: "metrics-api",
        required: &[("url", M), ("valueLocation", M)],
        targets: &["targetValue"],
        needs_target: true,
        addresses: &["url"],
        ..NONE
    },
    Scaler {
        r#type: "mysql",
        required: &[("query", M), ("queryValue", M)],
        choices: &[&[&[("connectionString", AE)], &[("host", MA)]]],
        targets: &["queryValue"],
        addresses: &["host"],
        ..NONE
    },
    Scaler {
        r#type: "nats-jetstream",
        required: &[("stream", M), ("consumer", M), ("natsServerMonitoringEndpoint", MA)],
        choices: &[&[&[("account", MA)], &[("accountID", MA)]]],
        targets: &["lagThreshold"],
        addresses: &["natsServerMonitoringEndpoint"],
        ..NONE
    },
    Scaler {
        r#type: "postgresql",
        required: &[("query", M)],
        choices: &[&[
            &[("connection", AE)],
            &[("host", MA), ("port", MA), ("userName", MA), ("dbName", MA), ("sslmode", MA)],
        ]],
        targets: &["targetQueryValue"],
        needs_target: true,
        addresses: &["host"],
        ..NONE
    },
    Scaler {
        r#type: "prometheus",
        required: &[("serverAddress", M), ("query", M), ("threshold", M)],
        conditions: &[
            ("authModes", "bearer", &[&[("bearerToken", A)], &[("token", A)]]),
            ("authModes", "basic", &[&[("username", A)]]),
            ("authModes", "tls", &[&[("cert", A), ("key", A)]]),
            ("authModes", "custom", &[&[("customAuthHeader", A), ("customAuthValue", A)]]),
        ],
        targets: &["threshold"],
        addresses: &["serverAddress"],
        ..NONE
    },
    Scaler {
        r#type: "rabbitmq",
        required: &[("queueName", M), ("host", MAE)],
        conditions: &[("mode", "", &[&[("value", M)]]), ("value", "", &[&[("mode", M)]])],
        targets: &["value"],
        addresses: &["host"],
        ..NONE
    },
    Scaler {
        r#type: "redis",
        required: &[("listName", M)],
        choices: &[REDIS_ADDRESS],
        targets: &["listLength"],
        addresses: REDIS_HOSTS,
        ..NONE
    },
    Scaler {
        r#type: "redis-streams",
        required: &[("stream", M)],
        choices: &[REDIS_ADDRESS],
        addresses: REDIS_HOSTS,
        ..NONE
    },
];

/// The rest of KEDA 2.20's scalers, of which only the names are known.
const OTHER_TYPES: &str = "\
    activemq apache-kafka arangodb artemis-queue aws-dynamodb aws-dynamodb-streams \
    aws-kinesis-stream azure-app-insights azure-blob azure-data-explorer azure-eventhub \
    azure-log-analytics azure-monitor azure-pipelines beanstalkd cassandra couchdb cpu dynatrace \
    elastic-forecast elasticsearch etcd external-mock external-push forgejo-runner gcp-cloudtasks \
    gcp-stackdriver gcp-storage github-runner graphite huawei-cloudeye ibmmq influxdb \
    kubernetes-resource liiklus loki memory mongodb mssql new-relic nsq opensearch \
    openstack-metric openstack-swift predictkube pulsar redis-cluster redis-cluster-streams \
    redis-sentinel redis-sentinel-streams selenium-grid solace-direct-messaging \
    solace-event-queue solarwinds solr splunk splunk-observability sumologic temporal";

impl Scaler {
    /// A type that has no row needs nothing.
    pub fn of_type(r#type: &str) -> &'static Scaler {
        let found = SCALERS.iter().find(|scaler| scaler.r#type == r#type);
        found.unwrap_or(&NONE)
    }

    /// Every key that its row names.
    pub fn keys(&self) -> impl Iterator<Item = &'static str> {
        let conditional = self.conditions.iter().map(|(.., ways)| ways);
        let ways = self.choices.iter().chain(conditional).copied().flatten();
        let needed = self.required.iter().chain(ways.copied().flatten());
        needed
            .map(|(name, _)| *name)
            .chain(self.targets.iter().copied())
    }
}

pub(super) fn types() -> impl Iterator<Item = &'static str> {
    let described = SCALERS.iter().map(|scaler| scaler.r#type);
    described.chain(OTHER_TYPES.split(' '))
}

pub(super) fn keys() -> impl Iterator<Item = &'static str> {
    SCALERS.iter().flat_map(Scaler::keys)
}
