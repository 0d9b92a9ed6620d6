apiVersion: v2
name: shop
description: A release to archive and restore.
version: 1.0.0
