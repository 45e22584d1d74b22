<?xml version="1.0"?>
<opencv_storage>
<opencv_ml_nbayes>
  <format>3</format>
  <var_count>3</var_count>
  <var_all>3</var_all>
  <cls_labels type_id="opencv-matrix">
    <rows>3</rows>
    <cols>1</cols>
    <dt>i</dt>
    <data>
      -2 3 7</data></cls_labels>
  <count>
    <_ type_id="opencv-matrix">
      <rows>1</rows>
      <cols>3</cols>
      <dt>i</dt>
      <data>
        8 8 8</data></_>
    <_ type_id="opencv-matrix">
      <rows>1</rows>
      <cols>3</cols>
      <dt>i</dt>
      <data>
        8 8 8</data></_>
    <_ type_id="opencv-matrix">
      <rows>1</rows>
      <cols>3</cols>
      <dt>i</dt>
      <data>
        8 8 8</data></_></count>
  <sum>
    <_ type_id="opencv-matrix">
      <rows>1</rows>
      <cols>3</cols>
      <dt>d</dt>
      <data>
        3.1300000362098217 9.2699998021125793 3.960000041872263</data></_>
    <_ type_id="opencv-matrix">
      <rows>1</rows>
      <cols>3</cols>
      <dt>d</dt>
      <data>
        3.4700000286102295 4.5499999970197678 8.6600000262260437</data></_>
    <_ type_id="opencv-matrix">
      <rows>1</rows>
      <cols>3</cols>
      <dt>d</dt>
      <data>
        9.9599999785423279 3.7699999958276749 3.3899999912828207</data></_></sum>
  <productsum>
    <_ type_id="opencv-matrix">
      <rows>3</rows>
      <cols>3</cols>
      <dt>d</dt>
      <data>
        2.0465000509321696 2.9130999901756636 1.1130000279918315
        2.9130999901756636 11.452299474668511 4.8224999345466477
        1.1130000279918315 4.8224999345466477 2.6690000776797551</data></_>
    <_ type_id="opencv-matrix">
      <rows>3</rows>
      <cols>3</cols>
      <dt>d</dt>
      <data>
        1.8851000382542629 1.7784000130355353 3.7346000620067121
        1.7784000130355353 3.0247000077247632 4.922200007575749
        3.7346000620067121 4.922200007575749 10.220000021457675</data></_>
    <_ type_id="opencv-matrix">
      <rows>3</rows>
      <cols>3</cols>
      <dt>d</dt>
      <data>
        12.899799971771248 4.8736000037133689 4.2547000123068672
        4.8736000037133689 2.3552999651551252 1.7106999921455981
        4.2547000123068672 1.7106999921455981 2.3256999997451913</data></_></productsum>
  <avg>
    <_ type_id="opencv-matrix">
      <rows>1</rows>
      <cols>3</cols>
      <dt>d</dt>
      <data>
        0.39125000452622771 1.1587499752640724 0.49500000523403287</data></_>
    <_ type_id="opencv-matrix">
      <rows>1</rows>
      <cols>3</cols>
      <dt>d</dt>
      <data>
        0.43375000357627869 0.56874999962747097 1.0825000032782555</data></_>
    <_ type_id="opencv-matrix">
      <rows>1</rows>
      <cols>3</cols>
      <dt>d</dt>
      <data>
        1.244999997317791 0.47124999947845936 0.42374999891035259</data></_></avg>
  <inv_eigen_values>
    <_ type_id="opencv-matrix">
      <rows>3</rows>
      <cols>1</cols>
      <dt>d</dt>
      <data>
        4.0864553017555743 13.797219332847039 332.53602674378067</data></_>
    <_ type_id="opencv-matrix">
      <rows>3</rows>
      <cols>1</cols>
      <dt>d</dt>
      <data>
        8.2677585059561771 11.568563398645955 33.226608735551757</data></_>
    <_ type_id="opencv-matrix">
      <rows>3</rows>
      <cols>1</cols>
      <dt>d</dt>
      <data>
        7.396722001497424 10.4463772086521 19.94182248402193</data></_></inv_eigen_values>
  <cov_rotate_mats>
    <_ type_id="opencv-matrix">
      <rows>3</rows>
      <cols>3</cols>
      <dt>d</dt>
      <data>
        0.68308223245205912 -0.58764500905452566 -0.43367269575293466
        0.15299079860032164 -0.46548664141604551 0.87173161133851618
        -0.71413757725801474 -0.66181230722654016 -0.22806137496633841</data></_>
    <_ type_id="opencv-matrix">
      <rows>3</rows>
      <cols>3</cols>
      <dt>d</dt>
      <data>
        -0.053863941778889736 0.017917978745565489 0.99838751084622146
        0.65161295329319058 -0.75698408641892401 0.048740660736526067
        0.75663679191311251 0.65318759858572062 0.029098559710972416</data></_>
    <_ type_id="opencv-matrix">
      <rows>3</rows>
      <cols>3</cols>
      <dt>d</dt>
      <data>
        0.22351461319995902 0.38499037187935403 0.89544605155546331
        -0.61028559201156418 -0.66104398999241232 0.43654591909443607
        0.7599952064777562 -0.64405221593835704 0.087201085289832253</data></_></cov_rotate_mats>
  <c type_id="opencv-matrix">
    <rows>1</rows>
    <cols>3</cols>
    <dt>d</dt>
    <data>
      -9.8388931994634117 -8.0640058234045142 -7.3401113277575005</data></c></opencv_ml_nbayes>
</opencv_storage>
