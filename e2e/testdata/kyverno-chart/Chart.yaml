apiVersion: v2
name: stand-in
description: Has what Kyverno's chart has of the objects that matter to a switch, under the same values.
version: 1.0.0
