<nodes>
    <node id="start" x="0" y="0"/>
    <node id="shoulder_start" x="500" y="0"/>
    <node id="site_start" x="1500" y="0"/>
    <node id="site_end" x="1600" y="0"/>
    <node id="end" x="2000" y="0"/>
</nodes>
