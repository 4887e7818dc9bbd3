name: boiler
description: Größe
