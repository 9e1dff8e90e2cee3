//! Reads the neighbourhood of one stored HPA, at a cost that does not grow with its namespace.

use enumset::enum_set;
use futures::future::join_all;

use super::for_namespace::watched;
use super::{Cluster, Evidence, LARGE_NAMESPACE};
use crate::model::{Hpa, Kind, Kinds, Object, ObjectRef, Trouble};

/// These are read by name anyway.
const NEVER_LISTED: Kinds = enum_set!(
    Kind::Deployment
        | Kind::StatefulSet
        | Kind::Rollout
        | Kind::DaemonSet
        | Kind::CronJob
        | Kind::ScaledJob
        | Kind::Pvc
        | Kind::BackendConfig
        | Kind::KongUpstreamPolicy
);

impl Cluster {
    /// Also returns the kinds that are too many to list. Of those, only the objects that are named
    /// like the target were read.
    pub async fn around_hpa(&self, hpa: &Hpa) -> (Evidence, Kinds) {
        let (namespace, reader) = (&hpa.meta.namespace, self.reader(&hpa.meta.namespace));
        let environment = reader.environment();
        let listed = (watched() - NEVER_LISTED)
            .into_iter()
            .filter(|kind| environment.may_serve(*kind));
        let sizes = join_all(
            listed.map(async |kind| (kind, self.api().count(kind, namespace).await.unwrap_or(0))),
        )
        .await;
        let mut crowded: Kinds = sizes
            .into_iter()
            .filter(|(_, size)| *size > LARGE_NAMESPACE)
            .map(|(kind, _)| kind)
            .collect();
        // The controller says when an HPA has a rival, and only the list can name it.
        if hpa.status.health.complains_of(Trouble::SharedPods) {
            crowded.remove(Kind::Hpa);
        }

        let reader = reader.without_lists(crowded);
        reader.assume(hpa.clone().into());
        let namesakes: Vec<ObjectRef> = crowded
            .iter()
            .map(|kind| ObjectRef::new(kind, hpa.target.name.clone()))
            .chain(hpa.scaled_object_id())
            .collect();
        tokio::join!(
            reader.namespace(),
            join_all(namesakes.iter().map(|id| reader.get(id)))
        );
        reader.for_change(&hpa.clone().into(), false).await;
        let owner = reader.look(|view| view.object(&hpa.scaled_object_id()?).found().cloned());
        if let Some(triggers) = owner.as_ref().and_then(Object::triggers) {
            reader.for_triggers(triggers).await;
        }
        reader.rest_of_the_pods(&hpa.target).await;
        reader.preview_stored([hpa.target.clone()]).await;
        (reader.finish(), crowded)
    }
}
