name: first
---
name: second
