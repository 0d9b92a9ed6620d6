apiVersion: v2
name: preview
version: 0.1.0
