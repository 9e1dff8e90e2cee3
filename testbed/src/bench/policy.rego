# The OPA baseline: two of hpa-guard's checks, on data that is indexed by namespace and target.
package system

object := input.request.object

hpas := data.hpas[input.request.namespace][input.request.kind.kind][object.metadata.name]

deny contains sprintf("[missing-request] container %s has no %s request", [container.name, resource]) if {
	some hpa in hpas
	some resource in hpa.utilization
	some container in object.spec.template.spec.containers
	not container.resources.requests[resource]
	not container.resources.limits[resource]
}

deny contains sprintf("[replicas-overwrite] HPA %s manages spec.replicas", [hpa.name]) if {
	object.spec.replicas < input.request.oldObject.spec.replicas
	some hpa in hpas
}

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {"uid": input.request.uid, "allowed": count(deny) == 0, "status": {"message": concat("\n", deny)}},
}
