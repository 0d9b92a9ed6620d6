crds: {annotations: {}}
kyverno-api: {annotations: {}}
config: {preserve: false}
cleanupController: {enabled: true}
